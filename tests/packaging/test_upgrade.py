# SPDX-License-Identifier: Apache-2.0
"""From the last release to this commit, in a clone. tests/container uses apt."""

import json

from support import build
from support.client import Client
from support.installed import (
    JOBS,
    OLD_COMMIT,
    OLD_VERSION,
    POLICY,
    VERSION,
    check_at_work,
    old_file,
    run,
    stock_httpd,
)
from support.process import wait_for


def status(root, server):
    return json.loads(run(root / "bin/akactl", "status", "--json", server.pid))


def test_make_install_over_running_servers(root, tmp_path):
    source, available = tmp_path / "source", root / "mods-available"
    places = (f"prefix={root}", f"moduledir={root}/modules", f"modsdir={available}")
    install = ("make", JOBS, "install", *places, "LDCONFIG=:")
    run("git", "clone", "--quiet", build.ROOT.as_uri(), source)
    newest = run("git", "rev-parse", "HEAD", cwd=source).strip()
    run("git", "checkout", "--quiet", OLD_COMMIT, cwd=source)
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
        assert status(root, server)["version"] == OLD_VERSION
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
    assert kept == old_file("conf/adaptive_keepalive.conf")
    with stock_httpd(env=env) as restarted:
        check_at_work(restarted, root / "bin/akactl", "shim")
