# SPDX-License-Identifier: Apache-2.0
"""Behind the gateway, mpm_itk forks for each request and becomes its tenant."""

import os
import secrets
import subprocess
from pathlib import Path

import pytest

from support import faults, gateway
from support.client import SAFARI
from support.itk import ORDERS, OTHER_TENANT, TENANT
from support.setups import GATEWAY

CONFIG = f"""
AssignUserID #{TENANT} #{TENANT}
<Location /second.php>
    AssignUserID #{OTHER_TENANT} #{OTHER_TENANT}
</Location>
"""


@pytest.fixture(
    params=list(zip(GATEWAY, ORDERS.values(), strict=True)),
    ids=["plain-itk_first", "tls-itk_last"],
)
def site(request, serve):
    setup, modules = request.param

    def start(**options):
        server = gateway.start(serve, setup, modules=modules, config=CONFIG, **options)
        for name in ("first.php", "second.php"):
            gateway.publish_script(server, name, 'system("id -u");')
        return server

    return start


def tenant_of(client, path):
    return int(client.request(path, SAFARI).body)


def test_more_clients_than_workers_keep_their_connections(site):
    server = site()
    clients = [server.visit(SAFARI) for _ in range(3 * server.workers)]
    assert {tenant_of(client, "/first.php") for client in clients} == {TENANT}
    assert all(entry.held for entry in gateway.entries(server))


def test_each_request_of_a_connection_runs_as_its_own_tenant(site):
    client = site().connect()
    paths = ["/first.php", "/second.php"] * 3
    assert [tenant_of(client, path) for path in paths] == [TENANT, OTHER_TENANT] * 3


def test_a_request_has_its_client_s_address_and_tls(site):
    server = site()
    stranger = server.connect(source="127.0.1.1")
    variables = gateway.environment(stranger)
    assert (variables["REMOTE_ADDR"], "HTTPS" in variables) == ("127.0.1.1", server.tls)


def test_forms_run_once_through_a_graceful_restart(site):
    server = site()
    with gateway.steady_users(server) as forms:
        gateway.visit(server)
        server.graceful()
        gateway.visit(server)
    assert gateway.runs(server) == dict.fromkeys(forms, 1)


def test_slow_downloads_hold_no_worker(site):
    server = site()
    content = gateway.publish_random(server, "file")
    downloads = [
        gateway.begin_download(server, "/file") for _ in range(server.workers + 1)
    ]
    gateway.visit(server)
    assert all(client.read_body(head) == content for client, head in downloads)


def test_a_tenant_has_no_channel_or_client_but_its_own(site):
    server = site()
    other = server.visit(SAFARI)
    with gateway.slow_script(server, server.connect()) as tenant:
        listing = subprocess.check_output(["ss", "-Hxp"], text=True).splitlines()
        kinds = [row.split()[0] for row in listing if f"pid={tenant}," in row]
        assert kinds.count("u_seq") == 1
        assert not gateway.holders(server, other, [tenant])


def test_a_tenant_cannot_change_the_socket_that_the_gateway_uses(site):
    """Its flags are shared, and the gateway would stall on one that blocks."""
    server = site()
    client = server.connect()
    with gateway.slow_script(server, client) as tenant:
        assert not gateway.holders(server, client, [tenant])


def private_memory(pid):
    parts = []
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(each, 16) for each in span.split("-"))
            if permissions == "rw-p":
                parts.append(os.pread(memory.fileno(), end - start, start))
    return b"".join(parts)


def test_a_tenant_s_memory_has_nothing_of_an_earlier_request(site):
    server = site(workers=1)
    secret = secrets.token_hex(16)
    with server.new_client() as earlier:
        headers = {**SAFARI, "Cookie": secret * 100}
        response = earlier.request(
            f"/echo?{secret}", headers, body=secret.encode() * 999
        )
        assert response.status == 200
    with server.new_client() as client, gateway.Gate(server) as gate:
        memory = private_memory(gate.enter(client))
    assert memory.count(f"wait.php?{gate.id}".encode()) > 0
    assert memory.count(secret.encode()) == 0


def test_a_tenant_s_crash_fails_only_its_own_request(site):
    server = site(logs=["child died with signal 9"])
    victim, other = server.connect(), server.visit(SAFARI)
    with gateway.Gate(server) as gate:
        faults.kill(gate.enter(victim))
    assert tenant_of(other, "/first.php") == TENANT
    assert gateway.runs(server) == {gate.id: 1}
    gateway.all_workers_serve(server)
