# SPDX-License-Identifier: Apache-2.0
"""What stalls for one client holds up no other, and takes bounded memory."""

import contextlib
import os
import select
import socket
import subprocess
import time

import pytest

from support import faults, gateway
from support.client import PATIENCE_S, SAFARI, Client, request_bytes
from support.gateway import Gate, runs, visit
from support.parallel import in_parallel
from support.process import wait_for

tls_only = pytest.mark.parametrize("setup", [gateway.TLS])

#: The first two records of a ClientHello that says it has 60,000 bytes.
RECORD_HEAD = b"\x16\x03\x01\x40\x00"
HALF_HELLO = b"".join(
    RECORD_HEAD + body.ljust(0x4000, b"\0")
    for body in (b"\x01\x00\xea\x60\x03\x03", b"")
)

FORK = r"""
use POSIX ();
sub handler {
    my $r = shift;
    my $gate = $r->document_root . "/run/" . $r->args;
    if (fork) { kill "KILL", POSIX::getpid() }
    select undef, undef, undef, 0.05 until -e $gate;
    POSIX::_exit(0);
}
1;
"""


@pytest.fixture
def silent_server():
    """Takes connections and never answers, until it is closed."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def assert_others_are_served(server, kept, silent_server):
    assert select.select([silent_server], [], [], PATIENCE_S)[0], "it was never asked"
    try:
        assert kept.request().status == 200
        with Client((server.address, server.port)) as newcomer:
            assert newcomer.request().status == 200
    finally:
        silent_server.close()


@tls_only
def test_a_stalled_ocsp_responder_holds_up_only_its_askers(site, silent_server):
    config = f"""
        SSLUseStapling On
        SSLStaplingCache shmcb:stapling(32768)
        SSLStaplingForceURL http://127.0.0.1:{silent_server.getsockname()[1]}/
        SSLStaplingResponderTimeout 60
        SSLCACertificateFile cert.pem
    """
    server = site(config=config, direct=True, logs=["ssl:error"])
    kept = server.visit()
    address = f"{server.address}:{server.tls_port}"
    command = ["openssl", "s_client", "-status", "-connect", address]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    # More of them than the gateway has threads at first.
    askers = os.cpu_count() + 8
    with contextlib.ExitStack() as stack:
        for _ in range(askers):
            asker = stack.enter_context(subprocess.Popen(command, **quiet))
            stack.callback(asker.kill)
        wait_for(lambda: server.state()["gateway"]["held"] > askers, "them to come")
        visit(server)
        assert_others_are_served(server, kept, silent_server)


@tls_only
def test_a_stalled_session_cache_holds_up_only_its_handshake(site, silent_server):
    config = f"SSLSessionCache memcache:127.0.0.1:{silent_server.getsockname()[1]}"
    server = site(
        modules=["socache_memcache"], config=config, direct=True, logs=["AH0079[01]"]
    )
    with Client((server.address, server.port)) as kept:
        assert kept.request().status == 200
        server.connect().handshake()
        assert_others_are_served(server, kept, silent_server)


def test_an_idle_child_that_is_stopped_is_given_no_request(site):
    """On stock the same holds, unless that child has the accept mutex."""
    server = site()
    with server.new_client() as client:
        child = int(client.request("/pid.php").body)
    gateway.entry(server, "/pid.php")
    time.sleep(0.2)
    forms = [gateway.new_id() for _ in range(8)]

    def post(form):
        with server.new_client() as client:
            return client.request(f"/post.php?{form}", body=b"form").status

    with faults.stopped(child):
        assert in_parallel(post, forms) == [200] * len(forms)
    gateway.all_workers_serve(server)
    assert [runs(server)[form] for form in forms] == [1] * len(forms)


@tls_only
def test_one_gateway_s_empty_queue_does_not_hide_another_s(site):
    """TLS is direct here, and idle browsers must make room for a waiting request."""
    server = site(
        workers=2,
        config="SSLVerifyClient optional_no_ca\nAdaptiveKeepAliveQueue /large wait=1s",
        protect="none",
        direct=True,
        logs=[r"AKA005\d", "AKA0065"],
    )
    code = 'header("Content-Length: 2"); echo "o"; flush(); await_gate($id); echo "k";'
    gateway.publish_script(server, "flush.php", code)

    def join(stack, gate):
        held = stack.enter_context(Client((server.address, server.port)))
        assert held.request().status == 200
        direct = server.connect()
        direct.send(request_bytes(f"/flush.php?{gate.id}"))
        assert not direct.read_head().announces_close
        return held

    def await_queued(count):
        wait_for(lambda: server.state()["gateway"]["queued"] == count, "the queue")

    with contextlib.ExitStack() as stack:
        with Gate(server) as gate:
            leaving = join(stack, gate)
            with faults.stopped(gateway.gateway_of(server, leaving)):
                staying = join(stack, gate)
            staying.send(request_bytes())
            await_queued(1)
            assert leaving.request("/large").status == 503
        assert staying.read_response().status == 200


@tls_only
def test_a_child_s_crash_is_seen_though_its_script_s_fork_lives_on(site):
    config = """
        PerlSwitches -I${DOCROOT}
        PerlModule Apache2::RequestRec Apache2::RequestUtil
        <Location /fork>
            SetHandler modperl
            PerlResponseHandler Fork
        </Location>
    """
    server = site(modules=["perl"], config=config, logs=[faults.KILLED])
    server.publish("Fork.pm", f"package Fork;{FORK}")
    client = server.visit()
    with Gate(server) as gate:
        client.send(request_bytes(f"/fork?{gate.id}", SAFARI))
        assert client.read_to_end() == b""
        gateway.all_workers_serve(server)


@tls_only
def test_unfinished_handshakes_fit_the_budget_and_give_it_back(site):
    budget_kb = 100 << 10
    server = site(
        memory=f"{budget_kb}K",
        prefix=["prlimit", "--nofile=8192"],
        env=gateway.PLAIN_ASAN,
        logs=["AKA00"],
    )
    visit(server)
    before_kb = gateway.gateways_kb(server)
    with gateway.descriptors_allowed(4096), contextlib.ExitStack() as stack:
        for _ in range(3000):
            stalled = stack.enter_context(socket.create_connection(server.endpoint))
            with contextlib.suppress(ConnectionError):
                stalled.sendall(HALF_HELLO)
        time.sleep(1)
        assert gateway.gateways_kb(server) < budget_kb
        visit(server)
    wait_for(
        lambda: gateway.gateways_kb(server) < before_kb + budget_kb / 8,
        "the memory to be given back",
    )
    gateway.all_workers_serve(server)
