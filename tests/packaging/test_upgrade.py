# SPDX-License-Identifier: Apache-2.0
"""From 0.1.0 to this commit, in a clone. tests/container does it with packages."""

import json

import pytest

from support import build
from support.client import Client
from support.httpd import MPMS, Httpd
from support.installed import (
    FIRST_RELEASE,
    JOBS,
    POLICY,
    VERSION,
    check_at_work,
    run,
    stock_httpd,
)
from support.process import wait_for


def old_file(name):
    return run("git", "show", f"{FIRST_RELEASE}:conf/{name}", cwd=build.ROOT)


def status(root, server):
    return json.loads(run(root / "bin/akactl", "status", "--json", server.pid))


def test_make_install_over_running_servers(root, tmp_path):
    source, available = tmp_path / "source", root / "mods-available"
    places = (f"prefix={root}", f"moduledir={root}/modules", f"modsdir={available}")
    install = ("make", JOBS, "install", *places, "LDCONFIG=:")
    run("git", "clone", "--quiet", build.ROOT.as_uri(), source)
    newest = run("git", "rev-parse", "HEAD", cwd=source).strip()
    run("git", "checkout", "--quiet", FIRST_RELEASE, cwd=source)
    run(*install, cwd=source)

    config = f"""
        Include {available}/*.load
        Include {available}/*.conf
        AdaptiveKeepAlivePolicy {POLICY}
    """
    env = {"LD_PRELOAD": f"{root}/lib/libaka.so", "AKA_POLICY": POLICY}
    with (
        stock_httpd(modules=["authz_host"], config=config) as server,
        stock_httpd(env=env) as preloaded,
    ):
        assert status(root, server)["version"] == "0.1.0"
        # With no `make clean`, as after a `git pull`.
        run("git", "checkout", "--quiet", newest, cwd=source)
        run(*install, cwd=source)

        # The old code is still mapped, and must not have changed under them.
        for old in (server, preloaded):
            with Client((old.address, old.port)) as client:
                assert client.request().status == 200
                assert client.wait_closed() < 10
            assert not old.unexpected_log_lines()

        children = set(server.children())
        server.graceful()
        wait_for(lambda: children.isdisjoint(server.children()), "old children to go")
        assert status(root, server)["version"] == VERSION
        check_at_work(server, root / "bin/akactl", "module")

    kept = (available / "adaptive_keepalive.conf").read_text()
    assert kept == old_file("adaptive_keepalive.conf")
    with stock_httpd(env=env) as restarted:
        check_at_work(restarted, root / "bin/akactl", "shim")


@pytest.mark.parametrize("mpm", MPMS)
def test_the_old_examples_load_without_a_warning(clone, mpm):
    shipped = old_file("adaptive_keepalive.conf")
    every_line = shipped.replace("#Adaptive", "Adaptive").replace("#Log", "Log")
    assert every_line.count("\n    AdaptiveKeepAlive") == 4
    result = Httpd(
        mpm=mpm,
        tls=False,
        modules=["authz_host"],
        build_dir=clone / "build",
        config=every_line + old_file("mirror.conf"),
    ).configtest()
    assert "[adaptive_keepalive:warn]" not in result.stderr
    assert (result.returncode, result.stderr.splitlines()[-1]) == (0, "Syntax OK")
