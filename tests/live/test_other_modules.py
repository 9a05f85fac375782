# SPDX-License-Identifier: Apache-2.0
"""Modules and scripts that take the socket over, or fork the process."""

import socket
import time

import pytest

from support import stalls
from support.client import CHROME, SCRIPT, request_bytes
from support.parallel import in_parallel
from support.pressure import assert_makes_room, pressure
from support.process import reserve_port, wait_for
from support.setups import (
    GATEWAY,
    HOSTS,
    LARGE_BODY,
    WAITS,
    Setup,
    pinned,
)

prefork = pytest.mark.parametrize("setup", [Setup("prefork"), Setup("prefork", "shim")])

PERL = r"""
<Perl>
package Site;
use Apache2::Connection ();
use Apache2::RequestIO ();
use Apache2::RequestRec ();
use APR::Socket ();
use APR::Const -compile => 'SO_NONBLOCK';

# Counts its connection's requests, and forks a job that lasts ?SECONDS.
sub page {
    my $r = shift;
    if (defined $r->args) {
        my $job = fork // die;
        if (!$job) {
            sleep $r->args;
            CORE::exit(0);
        }
        waitpid $job, 0 if $r->args == 0;
    }
    $r->print($r->connection->notes->get('greeting'), $r->connection->keepalives);
    return 0;
}

sub greet {
    shift->notes->set(greeting => 'request ');
    return 0;
}

sub echo {
    my $socket = shift->client_socket;
    $socket->opt_set(APR::Const::SO_NONBLOCK, 0);
    while ($socket->recv(my $data, 1024)) {
        $socket->send($data);
    }
    return 0;
}
</Perl>
PerlModule APR::Table
PerlPreConnectionHandler Site::greet
<Location /perl>
    SetHandler modperl
    PerlResponseHandler Site::page
</Location>
"""


@pytest.fixture
def serve_perl(serve):
    def start(setup, config="", **options):
        return serve(setup, modules=["perl"], config=PERL + config, **options)

    return start


@pytest.mark.parametrize("setup", [*HOSTS, GATEWAY[0]])
def test_a_socket_that_mod_proxy_fdpass_gave_away_is_left_alone(serve, setup):
    config = "ProxyPass /passed fd://heir.sock"
    server = serve(setup, modules=["proxy", "proxy_fdpass"], config=config, threads=16)
    with socket.socket(socket.AF_UNIX) as heir, pressure(server):
        heir.bind(str(server.dir / "heir.sock"))
        (server.dir / "heir.sock").chmod(0o666)
        heir.listen()
        heir.settimeout(20)
        for headers in [CHROME, SCRIPT] * 3:
            with server.new_client() as client:
                client.send(request_bytes("/passed", headers))
                assert client.read_head().status == 200
                with heir.accept()[0] as courier:
                    _, (fd,), _, _ = socket.recv_fds(courier, 1, 1)
                with socket.socket(fileno=fd) as passed:
                    time.sleep(0.3)
                    passed.sendall(b"body")
                assert client.read(4) == b"body"


@pytest.mark.parametrize("setup", [*WAITS, GATEWAY[1]])
def test_a_tunnel_of_mod_proxy_wstunnel_is_not_idle(serve, backend_url, setup):
    config = f"""
        ProxyWebsocketFallbackToProxyHttp Off
        ProxyPass /backend/ {backend_url.replace("http", "ws")}/
    """
    server = serve(
        setup, modules=["proxy", "proxy_wstunnel"], config=config, threads=16
    )
    with pressure(server):
        stalls.websocket(server, lambda: time.sleep(stalls.STALL_S))


@prefork
def test_mod_perl_sees_each_connection_as_its_own(serve_perl, setup):
    server = serve_perl(setup, workers=8)

    def browse(_):
        with server.new_client() as client:
            for n in range(3):
                response = client.request("/perl", SCRIPT)
                assert response.body == f"request {n}".encode()
                if response.announces_close:
                    return

    with pressure(server):
        in_parallel(browse, range(8))


@prefork
def test_a_protocol_in_mod_perl_is_served_in_a_shortage(serve_perl, setup):
    with reserve_port() as holder:
        address = holder.getsockname()
        config = f"""
            Listen 127.0.0.1:{address[1]}
            <VirtualHost *:{address[1]}>
                PerlProcessConnectionHandler Site::echo
            </VirtualHost>
        """
        server = serve_perl(setup, config, workers=8)
    with pressure(server), server.new_client(address=address) as client:
        for pause_s in (0, stalls.STALL_S):
            time.sleep(pause_s)
            client.send(b"ping")
            assert client.read(4) == b"ping"


@prefork
def test_a_forked_script_that_exits_takes_nothing_with_it(serve_perl, setup):
    server = serve_perl(setup, workers=4)
    client = server.connect()
    for n in range(3):
        assert client.request("/perl?0").body == f"request {n}".encode()

    wait_for(lambda: server.state()["workers_idle"] == 1, "its worker to be idle")
    assert server.state()["workers_occupied"] == 1
    assert_makes_room(server)


@prefork
def test_a_forked_job_does_not_hold_a_closed_connection_open(serve_perl, setup):
    client = serve_perl(setup, policy=pinned("100ms")).connect()
    assert client.request("/perl?60").status == 200
    assert client.wait_closed() < 10


@prefork
def test_a_job_forked_beside_a_download_does_not_cut_it(serve_perl, setup):
    server = serve_perl(setup, workers=1)
    reader = server.connect(slow_reader=True)
    reader.send(request_bytes("/large", {**SCRIPT, "Connection": "close"}))
    head = reader.read_head()
    assert server.connect().request("/perl?0").status == 200
    assert reader.read_body(head) == LARGE_BODY
    reader.wait_closed()
