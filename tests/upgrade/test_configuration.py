# SPDX-License-Identifier: Apache-2.0
"""All that the last release shipped or documented loads, with no warning."""

import re

import pytest

from support import build
from support.httpd import MPMS, Httpd
from support.installed import OLD_COMMIT, old_file, run

#: What its reference gives in prose and tables, rather than in examples.
VALUES = {
    "": "On|Observe|Off|on",
    "Policy": "auto|knee|knee window=10 bin=50ms target=0.05 alpha=0.9 start=2s",
    "Min": "400ms|0.5s|2min|1h|2|500msec|2sec|2mi|2 minutes",
    "Protect": "private|192.0.2.7, ::1 [::1]|10.1 192.168.1.|172.16/12"
    "|10.0.0.0/255.0.0.0|2001:db8::/32",
    "Share": "On|Off",
    "Memory": "auto|off|700M|1.5G|512MB|512MiB|2048K|1T|60%",
}


def assert_loads(mpm, config):
    modules = ["authz_host", "rewrite", "setenvif"]
    result = Httpd(mpm=mpm, tls=False, modules=modules, config=config).configtest()
    assert "AKA0" not in result.stderr
    assert (result.returncode, result.stderr.splitlines()[-1]) == (0, "Syntax OK")


@pytest.mark.parametrize("mpm", MPMS)
def test_the_shipped_files_with_every_line_in_use(mpm):
    shipped = old_file("conf/adaptive_keepalive.conf")
    every_line = shipped.replace("#Adaptive", "Adaptive").replace("#Log", "Log")
    assert every_line.count("\n    AdaptiveKeepAlive") == len(VALUES)
    assert_loads(mpm, every_line + old_file("conf/mirror.conf"))


def test_the_manuals_examples():
    names = run("git", "ls-tree", "--name-only", OLD_COMMIT, "docs/", cwd=build.ROOT)
    manual = "".join(old_file(name) for name in names.split() if name.endswith(".md"))
    blocks = re.findall(r"^```apache\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    examples = [text for text in blocks if not re.match("LoadModule|Include", text)]
    assert len(examples) == 5
    assert_loads("prefork", "".join(examples))


def test_every_documented_value():
    lines = [
        f"AdaptiveKeepAlive{name} {value}\n"
        for name, values in VALUES.items()
        for value in values.split("|")
    ]
    in_vhost = [line for line in lines if not re.search("Share|Memory", line)]
    assert_loads(
        "prefork",
        f"""
        KeepAliveTimeout 7200
        {"".join(lines)}
        <VirtualHost *:1>
            {"".join(in_vhost)}
        </VirtualHost>
        <VirtualHost *:2>
            AdaptiveKeepAliveProtect none
        </VirtualHost>
        """,
    )
