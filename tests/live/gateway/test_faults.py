# SPDX-License-Identifier: Apache-2.0
"""Gateways and children die and freeze, and limits are reached."""

import os
import signal
import threading
import time

import pytest

from support import faults, gateway
from support.build import compile_module
from support.client import SAFARI, SCRIPT, request_bytes
from support.gateway import (
    BUFFERED_BYTES,
    PLAIN_ASAN,
    Gate,
    all_workers_serve,
    begin_download,
    digest,
    gateway_of,
    private_kb,
    publish_random,
    runs,
    slow_script,
    visit,
)
from support.httpd import Httpd
from support.parallel import in_parallel
from support.process import descriptors, wait_for

#: Whatever we say of a gateway, and what the parent says of a process we killed.
MISHAPS = [r"AKA005\d", "exit signal (Killed|Segmentation)"]
NO_CORE = ["prlimit", "--core=0"]
#: The last of a crowd waits until all the others have been served.
CROWD_PATIENCE_S = 120
#: A fork of httpd's parent does not run until that has exited.
LATE_FORKS = """
#include <pthread.h>
#include <unistd.h>
#include "httpd.h"
#include "http_config.h"

static pid_t parent;

static void outwait_parent(void)
{
    while (getppid() == parent) {
        usleep(1000);
    }
}

static void register_hooks(apr_pool_t *pool)
{
    parent = getpid();
    pthread_atfork(NULL, NULL, outwait_parent);
}

module late_forks_module = {STANDARD20_MODULE_STUFF, .register_hooks = register_hooks};
"""


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV", "SIGTERM"])
def test_a_dead_gateway_is_replaced(site, name):
    server = site(logs=MISHAPS, prefix=NO_CORE, env=PLAIN_ASAN)
    count = len(server.gateways())
    for _ in range(2):
        victim = gateway_of(server, server.visit())
        os.kill(victim, signal.Signals[name])
        wait_for(lambda pid=victim: pid not in server.gateways(), "it to die")
        visit(server)
        wait_for(lambda: len(server.gateways()) == count, "another to start")
    wait_for(lambda: server.state()["gateway"]["restarts"] == 2, "both to be counted")
    all_workers_serve(server)


def test_newcomers_wait_while_every_gateway_is_dead(site):
    server = site(logs=MISHAPS)
    server.visit()
    victims = set(server.gateways())
    with faults.stopped(server.pid):
        for pid in victims:
            faults.kill(pid)
        wait_for(lambda: victims.isdisjoint(server.gateways()), "them to die")
        client = server.connect()
    assert client.request("/post.php?form", body=b"").status == 200
    assert runs(server) == {"form": 1}


def test_a_gateway_s_death_leaves_no_worker_stuck(site):
    server = site(logs=MISHAPS)
    publish_random(server, "file")
    download, _ = begin_download(server, "/file")
    victim, waiting = gateway_of(server, download), server.connect()
    with Gate(server) as gate:
        gate.enter(waiting)
        faults.kill(victim)
        visit(server)
    download.close()
    all_workers_serve(server)
    assert runs(server)[gate.id] == 1


def test_a_frozen_gateway_is_stood_in_for_and_keeps_its_connections(site):
    server = site(logs=MISHAPS)
    content = publish_random(server, "file")
    idle, early = server.visit(), server.visit()
    download, head = begin_download(server, "/file")
    with faults.stopped(gateway_of(server, idle)):
        early.send(request_bytes("/post.php?early", body=b"form"))
        newcomer = server.visit()
        visit(server)
    assert early.read_response().status == 200
    assert digest(download.read_body(head)) == digest(content)
    assert [client.request().status for client in (idle, newcomer)] == [200, 200]
    assert runs(server) == {"early": 1}
    all_workers_serve(server)


def test_a_frozen_gateway_does_not_outlive_the_server(site):
    server = site(logs=MISHAPS)
    frozen = gateway_of(server, server.visit())
    gateway.entry(server, "/index.html")
    os.kill(frozen, signal.SIGSTOP)
    os.kill(server.pid, signal.SIGTERM)
    wait_for(lambda: not gateway.is_running(frozen), "it to end")


def test_a_start_that_fails_late_leaves_no_gateway_on_the_ports(tmp_path):
    config = compile_module("late_forks", LATE_FORKS, tmp_path)
    config += "PidFile missing/httpd.pid\nErrorLog /dev/stdout"
    # It returns when every process that has the output open has exited.
    result = Httpd(config=config, tls=False).configtest("-DFOREGROUND")
    assert result.returncode == 1
    assert "AH00100" in result.stdout


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV"])
def test_a_child_s_crash_fails_only_its_own_request(site, name):
    server = site(workers=1, logs=MISHAPS, prefix=NO_CORE)
    content = publish_random(server, "file")
    idle, queued, doomed = server.visit(), server.visit(), server.visit()
    download, head = begin_download(server, "/file")
    with Gate(server) as gate:
        child = gate.enter(doomed)
        queued.send(request_bytes("/post.php?queued", body=b"form"))
        os.kill(child, signal.Signals[name])
        assert doomed.read_to_end() == b""
    assert queued.read_response().status == 200
    assert idle.request().status == 200
    assert digest(download.read_body(head)) == digest(content)
    assert runs(server) == {gate.id: 1, "queued": 1}


def test_a_child_that_dies_while_it_is_free_costs_nothing(site):
    server = site(logs=MISHAPS)
    client = server.visit()
    for n in range(3):
        child = int(client.request(f"/pid.php?{n}").body)
        gateway.await_ended(server, 2 * n + 2)
        faults.kill(child)
        server.await_exit({child})
        assert client.request(f"/post.php?form{n}", body=b"form").status == 200
    assert runs(server) == {"form0": 1, "form1": 1, "form2": 1}


def test_a_frozen_child_holds_up_only_its_own_request(site):
    server = site()
    with slow_script(server, server.visit()) as child, faults.stopped(child):
        for _ in range(5):
            visit(server)


def test_more_clients_than_descriptors_are_all_served(site):
    """They leave only when they are told to, or at KeepAliveTimeout.

    That is long, so that the gateways fill even if the clients come slowly.
    """
    server = site(prefix=["prlimit", "--nofile=128"], maximum=60, logs=MISHAPS)
    content = publish_random(server, "file", 200_000)
    # A full gateway gives up a handshake whose client is silent for a second, and
    # hundreds of threads at once would make each other wait for that long.
    one_handshake = threading.Lock()

    def browse(n):
        with one_handshake:
            client = server.connect(slow_reader=True)
            client.socket.settimeout(CROWD_PATIENCE_S)
            client.send(request_bytes("/file" if n % 2 else f"/post.php?form{n}"))
        response = client.read_head()
        time.sleep(0.1 if n % 2 else 0)
        body = client.read_body(response)
        assert digest(body) == digest(content if n % 2 else digest(b"").encode())
        if response.announces_close:
            client.close()
        return response.announces_close

    count = 150 * len(server.gateways())
    with gateway.descriptors_allowed(count + 100):
        assert any(in_parallel(browse, range(count)))
    assert runs(server) == {f"form{n}": 1 for n in range(0, count, 2)}


def test_the_standby_s_descriptors_are_used_before_closes_are_announced(site):
    server = site(prefix=["prlimit", "--nofile=128"])
    kept = []
    while not (client := server.connect()).request().announces_close:
        kept.append(client)
    gateways = server.gateways()
    assert all(len(descriptors(pid)) > 64 for pid in gateways)
    assert 128 < len(kept) < len(gateways) * 128
    assert all(client.is_open() for client in kept)
    visit(server)


@pytest.mark.parametrize("setup", [gateway.TLS])
def test_a_slow_handshake_is_kept_while_the_standby_has_room(site):
    server = site(prefix=["prlimit", "--nofile=128"])
    slow = server.connect()
    slow.socket.sendall(slow.advance_handshake())
    before = {pid: len(descriptors(pid)) for pid in server.gateways()}
    while any(len(descriptors(pid)) < count + 8 for pid, count in before.items()):
        server.visit(SCRIPT)
    time.sleep(2)
    assert slow.request().status == 200


def watch_growth(server):
    """The function tells the most that any gateway has grown, as each has a limit."""
    before_kb = {pid: private_kb(pid) for pid in server.gateways()}
    return lambda: max(private_kb(pid) - kb for pid, kb in before_kb.items())


def test_unread_responses_are_bounded_in_all_and_none_is_lost(site):
    server = site(workers=8, env=PLAIN_ASAN, config=f"Timeout {CROWD_PATIENCE_S}")
    content = publish_random(server, "page", BUFFERED_BYTES)
    clients = [server.connect(slow_reader=True) for _ in range(500)]
    for client in clients:
        client.handshake()
    growth_kb = watch_growth(server)
    for client in clients:
        client.send(request_bytes("/generate.php?page", gateway.CLOSE))
    wait_for(lambda: len(gateway.entries(server)) > 100, "the buffers to fill")
    time.sleep(1)
    assert growth_kb() < 100_000

    def read(client):
        with client:
            client.socket.settimeout(CROWD_PATIENCE_S)
            return digest(client.read_response().body)

    assert set(in_parallel(read, clients)) == {digest(content)}


@pytest.mark.parametrize("setup", [gateway.PLAIN])
def test_unfinished_uploads_are_bounded_in_all_and_none_is_lost(site):
    server = site(workers=8, prefix=["prlimit", "--nofile=4096"])
    data = request_bytes("/post.php", SAFARI, body=b"x" * 60_000)
    growth_kb = watch_growth(server)
    with gateway.descriptors_allowed(4096):
        clients = [server.connect() for _ in range(2200)]
        for client in clients:
            client.send(data[:-1])
        time.sleep(1)
        assert growth_kb() < 115_000
        for client in clients:
            client.send(data[-1:])
        answers = {client.read_response().body.decode() for client in clients}
    assert answers == {digest(b"x" * 60_000)}
