# SPDX-License-Identifier: Apache-2.0
"""docs/reference.md names exactly the real settings, with their real defaults."""

import re
from collections import Counter
from pathlib import Path

from support import build
from support.client import CHROME
from support.httpd import MODULE, SHIM, Httpd
from support.process import wait_for
from support.setups import Setup

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "docs/reference.md").read_text()
SECTIONS = dict(
    re.findall(r"^### (Adaptive\w+)\n(.*?)(?=^##)", REFERENCE, re.MULTILINE | re.DOTALL)
)


def cell(text, row):
    return re.search(rf"^\| {row} \| `([^`]+)`", text, re.MULTILINE)[1]


def test_the_directives_are_those_that_httpd_lists():
    listing = Httpd(tls=False).configtest("-L").stdout
    real = re.findall(r"^(\w+) \(mod_adaptive_keepalive\.c\)", listing, re.MULTILINE)
    example = (ROOT / "conf/adaptive_keepalive.conf").read_text()
    assert sorted(SECTIONS) == sorted(real)
    assert sorted(re.findall(r"#(AdaptiveKeepAlive\w*) ", example)) == sorted(real)


def test_the_variables_are_those_that_the_shim_holds():
    binary = build.built(SHIM).read_bytes()
    candidates = {name.decode() for name in re.findall(rb"AKA_[A-Z]+(?=\0)", binary)}

    def is_read(name):
        with Httpd(host="shim", tls=False, workers=1, env={name: "?"}) as server:
            return f"{name}: bad value" in server.error_log()

    real = set(filter(is_read, candidates))
    assert set(re.findall(r"\bAKA_[A-Z]+\b", REFERENCE)) == real
    assert (
        set(re.findall(r"\bAKA_[A-Z]+\b", (ROOT / "man/libaka.7").read_text())) == real
    )


def test_the_defaults_are_those_of_a_server_with_no_directive():
    with Httpd(tls=False, workers=1) as server:
        state = server.state()
    assert cell(SECTIONS["AdaptiveKeepAlive"], "Default").lower() == state["mode"]
    assert cell(SECTIONS["AdaptiveKeepAlivePolicy"], "Default") == state["policy"]
    assert cell(SECTIONS["AdaptiveKeepAliveMin"], "Default") == f"{state['floor_ms']}ms"


def test_the_options_of_knee_are_those_that_a_refusal_offers():
    refusal = Httpd(tls=False, config="AdaptiveKeepAlivePolicy ?").configtest().stderr
    section = SECTIONS["AdaptiveKeepAlivePolicy"]
    documented = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)
    assert documented == re.findall(r"\[(\w+)=", refusal)


def test_every_example_is_accepted():
    examples = re.findall(r"^```apache\n(.*?)^```", REFERENCE, re.MULTILINE | re.DOTALL)
    config = "".join(example for example in examples if MODULE not in example)
    result = Httpd(tls=False, modules=["setenvif"], config=config).configtest()
    assert config.count("\n") >= 4
    assert result.returncode == 0, result.stderr


def quoted_under(heading, lines):
    """The quoted words on the section's lines that start with a pattern."""
    section = REFERENCE.partition(f"### {heading}\n")[2].partition("\n#")[0]
    chosen = re.findall(rf"^{lines}.*", section, re.MULTILINE)
    return re.findall(r"`([^`]+)`", " ".join(chosen))


def classes_of(serve, requests):
    config = "CustomLog classes.log %{aka-class}n"
    server = serve(Setup("worker"), config=config)
    for headers in requests:
        server.visit({**CHROME, **headers}).close()
    log = server.dir / "classes.log"
    wait_for(lambda: log.read_text().count("\n") == len(requests), "the log")
    return Counter(log.read_text().split())


def test_every_listed_header_marks_a_proxy(serve):
    names = quoted_under("Proxies' headers", r"\|")
    requests = [{}, *({name.replace("*", "Any"): "1"} for name in names)]
    assert len(names) > 20
    assert classes_of(serve, requests) == {"browser": 1, "proxy": len(names)}


def test_every_listed_mark_makes_a_crawler(serve):
    marks = quoted_under("Crawlers' marks", "`")
    agents = [f"{CHROME['User-Agent']} {mark}" for mark in ["CUBOT", *marks]]
    requests = [{"User-Agent": agent} for agent in agents]
    assert len(marks) > 10
    assert classes_of(serve, requests) == {"browser": 1, "other": len(marks)}
