# SPDX-License-Identifier: Apache-2.0
"""No local user or script has a way to speak as the gateway."""

import re
import socket
import subprocess
import time
from pathlib import Path

from support import gateway
from support.client import request_bytes
from support.gateway import environment, publish_script
from support.process import descriptors


def open_in(pids):
    return {name for pid in pids for name in descriptors(pid).values()}


def sockets_of(server, *options):
    """What ss says of the sockets that the server's processes have open."""
    names = open_in([server.pid, *server.gateways(), *server.children()])
    listing = subprocess.check_output(["ss", "-Hne", *options], text=True)
    rows = [line.split() for line in listing.splitlines()]
    inode = 5 if "-x" in options else 6
    return [row for row in rows if f"socket:[{row[inode].split(':')[-1]}]" in names]


def test_there_is_nothing_to_connect_to_but_the_listen_lines(site):
    server = site()
    server.visit()
    listening = {row[4] for row in sockets_of(server, "-l", "-t", "-u")}
    ports = {server.port, server.endpoint[1]}
    assert listening == {f"{server.address}:{port}" for port in ports}
    # A child has one socket with a name, from which it never reads.
    named = {
        (row[0], row[4]) for row in sockets_of(server, "-a", "-x") if row[4] != "*"
    }
    assert {kind for kind, _ in named} == {"u_str"}
    for _, name in named:
        with socket.socket(socket.AF_UNIX) as wakeup:
            wakeup.setblocking(False)
            if wakeup.connect_ex(name.replace("@", "\0")) == 0:
                wakeup.send(request_bytes("/post.php?posing"))
    time.sleep(2.5)
    gateway.visit(server)
    assert not gateway.runs(server)


def test_a_program_that_a_script_runs_inherits_no_socket(site):
    server = site(
        modules=["cgi"], config="Options +ExecCGI\nAddHandler cgi-script .cgi"
    )
    publish_script(server, "run.php", 'system("ls -l /proc/self/fd/");')
    server.publish("run.cgi", "#!/bin/sh\necho; ls -l /proc/self/fd/", 0o755)
    client = server.connect()
    for path in ("/run.php", "/run.cgi"):
        listing = client.request(path).body.decode()
        assert "pipe:" in listing
        assert not re.findall("socket:|eventfd|eventpoll", listing), path


def test_a_child_has_no_other_client_s_connection(site):
    server = site()
    idle = [server.visit() for _ in range(3)]
    server.graceful()
    idle += [server.visit() for _ in range(3)]
    with gateway.slow_script(server, server.connect()) as child:
        assert not any(gateway.holders(server, client, [child]) for client in idle)


def test_no_child_has_a_gateway_s_end_of_a_channel(site):
    """With it, a script could hand requests to the other children."""
    server = site()
    gateway.all_workers_serve(server)
    channels = {f"socket:[{row[5]}]" for row in sockets_of(server, "-x")}
    gateway_ends = channels & open_in(server.gateways())
    assert gateway_ends
    assert not gateway_ends & open_in(server.children())


def test_a_client_cannot_claim_an_address_or_tls(site):
    server = site()
    claims = {"HTTPS": "on", "X-Forwarded-Proto": "https", "Remote-Addr": "192.0.2.1"}
    variables = environment(server.connect(), claims)
    assert (variables["REMOTE_ADDR"], "HTTPS" in variables) == ("127.0.0.1", server.tls)
    client = server.visit()
    client.send(b"PROXY TCP4 192.0.2.1 192.0.2.2 1 443\r\n" + request_bytes())
    assert client.read_response().status == 400


def test_a_gateway_has_no_more_rights_than_a_child(site):
    server = site()
    server.visit()

    def rights(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return re.findall(r"^(?:Uid|Gid|Groups|CapEff|CapPrm):.*", status, re.M)

    child = int(server.connect().request("/pid.php").body)
    assert server.gateways()
    assert all(rights(pid) == rights(child) for pid in server.gateways())


def test_a_script_cannot_open_a_gateway_s_memory_or_descriptors(site):
    server = site()
    code = (
        'echo json_encode([!@fopen("/proc/$id/mem", "r"), !@scandir("/proc/$id/fd")]);'
    )
    publish_script(server, "look.php", code)
    client = server.visit()
    assert server.gateways()
    for pid in server.gateways():
        assert client.request(f"/look.php?{pid}").body == b"[true,true]"
