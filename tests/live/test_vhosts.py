# SPDX-License-Identifier: Apache-2.0
"""How the directives merge into virtual hosts, and who learns with whom."""

import time

import pytest

from support.client import CHROME
from support.setups import Setup, pinned

pytestmark = pytest.mark.parametrize("setup", [Setup("worker", tls=True)])


def vhosts(setup, **directives_by_name):
    """Name-based hosts. Requests for localhost go to one with no directives."""
    tls = "SSLEngine on\nSSLCertificateFile cert.pem\nSSLCertificateKeyFile key.pem"
    port, common = ("${TLS_PORT}", tls) if setup.tls else ("${PORT}", "")
    if not setup.tls:
        directives_by_name = {"localhost": "", **directives_by_name}
    return "\n".join(
        f"<VirtualHost *:{port}>\nServerName {name}\n{common}\n{lines}\n</VirtualHost>"
        for name, lines in directives_by_name.items()
    )


@pytest.fixture
def serve_vhosts(serve, setup):
    def start(policy, *, main="", **directives_by_name):
        config = main + "\n" + vhosts(setup, **directives_by_name)
        # AH01909: the one certificate does not carry these names.
        return serve(setup, policy=policy, config=config, logs=["AH01909"])

    return start


def to(name):
    return {**CHROME, "Host": name}


def vhost_states(server):
    return {host["name"].split(":")[0]: host for host in server.state()["vhosts"]}


def test_each_directive_is_inherited_unless_the_vhost_sets_it(serve_vhosts):
    server = serve_vhosts(
        pinned("100ms"),
        main="AdaptiveKeepAliveProtect 127.0.0.9",
        heir="",
        off="AdaptiveKeepAlive Off",
        floor="AdaptiveKeepAliveMin 400ms",
        slow=f"AdaptiveKeepAlivePolicy {pinned('700ms')}",
        unguarded="AdaptiveKeepAliveProtect none",
    )
    kept = [server.visit(to("off")), server.visit(to("floor"), source="127.0.0.9")]

    assert server.visit(to("heir")).wait_closed() >= 0.099
    assert server.visit(to("unguarded"), source="127.0.0.9").wait_closed() >= 0.099
    assert server.visit(to("floor")).wait_closed() >= 0.399
    assert server.visit(to("slow")).wait_closed() >= 0.699
    assert all(client.is_open() for client in kept)


def test_a_vhost_can_turn_it_on_alone(serve_vhosts):
    server = serve_vhosts(
        pinned("100ms"), main="AdaptiveKeepAlive Off", on="AdaptiveKeepAlive On"
    )
    kept = server.visit()
    for _ in range(2):
        server.visit(to("on")).wait_closed()
    assert kept.is_open()


def test_a_vhost_s_own_keepalivetimeout_is_its_ceiling(serve_vhosts):
    server = serve_vhosts(pinned("50s"), brief="KeepAliveTimeout 300ms")
    kept = server.visit()
    assert server.visit(to("brief")).wait_closed() < 10
    assert kept.is_open()


def test_the_last_request_s_vhost_decides(serve_vhosts):
    short = f"AdaptiveKeepAlivePolicy {pinned('100ms')}"
    client = serve_vhosts(pinned("50s"), short=short).visit()
    assert client.request(headers=to("short")).status == 200
    assert client.wait_closed() < 10


def test_only_a_vhost_with_directives_learns_apart(serve_vhosts):
    server = serve_vhosts(pinned("50s"), heir="", apart="AdaptiveKeepAliveMin 60ms")
    for name, requests in {"localhost": 1, "heir": 2, "apart": 5}.items():
        client = server.connect()
        for _ in range(requests):
            time.sleep(0.1)
            client.request(headers=to(name))

    main, apart = server.state(), vhost_states(server)["apart"]
    assert (main["requests_total"], apart["requests_total"]) == (3, 5)
    assert main["gaps_total"] <= 1 < apart["gaps_total"]
    assert "heir" not in vhost_states(server)


def test_state_follows_its_vhost_through_a_graceful_restart(serve_vhosts, setup):
    own = "AdaptiveKeepAliveMin 60ms"
    server = serve_vhosts(pinned("50s"), gone=own, kept=own)
    for name in ("gone", "kept", "kept"):
        server.visit(to(name)).close()

    before, after = vhosts(setup, gone=own, kept=own), vhosts(setup, kept=own, new=own)
    server.config = server.config.replace(before, after)
    server.graceful()

    states = vhost_states(server)
    assert states["kept"]["requests_total"] == 2
    assert states["new"]["requests_total"] == 0
    assert "gone" not in states
