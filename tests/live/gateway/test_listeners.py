# SPDX-License-Identifier: Apache-2.0
"""Any Listen lines work, and children come and go as prefork wants."""

import contextlib
import os
import time
from collections import Counter

import pytest

from support import gateway
from support.client import Client
from support.gateway import Gate, environment, visit
from support.process import reserve_port, wait_for

#: Two buckets, on any machine with more than one core.
BUCKETS = f"ListenCoresBucketsRatio {max(1, os.cpu_count() // 2)}"


def addresses(variables):
    names = ("REMOTE_ADDR", "REMOTE_PORT", "SERVER_ADDR")
    return tuple(variables[name] for name in names)


def test_ipv6(site):
    config = "<Location /env.php>\nRequire ip ::1\n</Location>"
    client = site(address="::1", config=config, modules=["authz_host"]).connect()
    assert addresses(environment(client)) == ("::1", str(client.port), "::1")


def test_each_listen_line_leads_to_its_virtual_host(site):
    """The last takes IPv4 clients on an IPv6 socket, as a wildcard does."""
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(reserve_port()).getsockname()[1] for _ in range(4)]
        hosts = [(f"127.0.77.{n}", port) for n in (2, 3, 4) for port in ports]
        config = "".join(f"Listen {address}:{port}\n" for address, port in hosts[:-1])
        config += "Listen [::ffff:{}]:{}\n".format(*hosts[-1])
        for n, (address, port) in enumerate(hosts):
            config += f"""
                <VirtualHost {address}:{port}>
                    ServerName localhost
                    ServerAdmin {n}@
                </VirtualHost>
            """
        server = site(workers=1, config=config)
        clients = [stack.enter_context(Client(host)) for host in hosts]
        for n, client in [*enumerate(clients)] * 2:
            variables = environment(client)
            assert variables["SERVER_ADMIN"] == f"{n}@"
            assert variables["REQUEST_SCHEME"] == "http"
            source = client.socket.getsockname()[0]
            assert addresses(variables) == (source, str(client.port), hosts[n][0])
            visit(server)


@pytest.mark.parametrize("setup", [gateway.TLS])
def test_a_tls_listener_alone(site):
    client = site(plain=False).connect()
    assert environment(client)["HTTPS"] == "on"


def test_listener_buckets(site):
    server = site(config=BUCKETS)
    clients = [server.visit() for _ in range(40)]
    server.graceful()
    clients += [server.visit() for _ in range(40)]
    assert {client.request().status for client in clients} == {200}


def test_the_gateway_takes_none_of_max_request_workers(site):
    server = site(workers=2)
    assert server.gateways()
    gateway.all_workers_serve(server)


def test_max_connections_per_child_recycles_children(site):
    server = site(config="MaxConnectionsPerChild 10")
    idle, pids = server.visit(), Counter()
    for _ in range(60):
        with server.new_client() as client:
            pids[int(client.request("/pid.php").body)] += 1
    assert max(pids.values()) <= 10
    server.await_exit({pid for pid, served in pids.items() if served == 10})
    assert idle.request().status == 200


def test_a_child_runs_no_more_requests_than_it_could_on_stock(site):
    config = "MaxConnectionsPerChild 2\nMaxKeepAliveRequests 5"
    server, pids = site(config=config), Counter()
    # All the first requests come first, so that the last child gets none of them.
    for client in [server.visit() for _ in range(12)]:
        pids.update(client.request("/pid.php").body for _ in range(5))
    assert max(pids.values()) <= 2 * 6


def test_idle_connections_are_no_reason_to_fork(site):
    server = site(workers=32, on_demand=True)
    clients = [server.visit() for _ in range(60)]
    time.sleep(2.5)
    assert len(server.children()) <= 8
    assert all(client.is_open() for client in clients)


@pytest.mark.parametrize("listeners", ["", BUCKETS], ids=["one_bucket", "two_buckets"])
def test_the_pool_grows_with_requests_and_spare_children_retire(site, listeners):
    spare = "StartServers 2\nMinSpareServers 2\nMaxSpareServers 4\n"
    server = site(workers=16, on_demand=True, config=spare + listeners)
    clients = [server.connect(source=f"127.0.1.{n}") for n in range(1, 7)]
    with Gate(server) as gate:
        assert len({gate.enter(client) for client in clients}) == len(clients)
    assert {client.read_response().body for client in clients} == {b"done"}

    def have_retired():
        assert {client.request().status for client in clients} == {200}
        time.sleep(0.2)
        return len(server.children()) <= 5

    wait_for(lambda: len(server.children()) > 5, "the pool to grow")
    wait_for(have_retired, "spare children to retire")
