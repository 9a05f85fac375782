# SPDX-License-Identifier: Apache-2.0
"""After a graceful restart, a request that has not started runs in the new generation.

A restart ends the old generation's piped loggers, map programs and daemons, and
its pool cannot grow.
"""

import contextlib
import time

import pytest

from support import gateway
from support.certificates import TLS_1_2, client_context, self_signed
from support.client import SAFARI, request_bytes
from support.gateway import (
    CLOSE,
    Gate,
    begin_download,
    digest,
    publish_random,
    publish_script,
    runs,
    visit,
)
from support.parallel import in_parallel
from support.process import reserve_port, wait_for
from support.restarts import (
    EDITION,
    HELPER_ENDED,
    await_end,
    edition,
    piped_lines,
    piped_log,
    processes,
    restart_as,
)
from support.work import Site, assert_answered

tls_only = pytest.mark.parametrize("setup", [gateway.TLS])
plain_only = pytest.mark.parametrize("setup", [gateway.PLAIN])

TLS_HOST = "SSLEngine on\nSSLCertificateFile cert.pem\nSSLCertificateKeyFile key.pem\n"
STREAM = """
    header("Content-Type: text/event-stream");
    echo "data: begun\n\n"; flush(); await_gate($id);
"""
WSGI = """
def application(environ, start_response):
    start_response("200 OK", [("Content-Length", "6")])
    return [b"hello\\n"]
"""
#: The module and the configuration with which /helped needs another process.
HELPERS = {
    "rewrite_map": (
        "rewrite",
        """
        RewriteEngine On
        RewriteOptions InheritDown
        RewriteMap same prg:/bin/cat
        <Directory ${DOCROOT}>
            RewriteEngine On
            RewriteRule ^helped$ /${same:index}.html [END]
        </Directory>
        """,
    ),
    "wsgi_daemon": (
        "wsgi",
        """
        WSGISocketPrefix ${DIR}/wsgi
        WSGIRestrictEmbedded On
        WSGIDaemonProcess site threads=1
        WSGIProcessGroup site
        WSGIScriptAlias /helped ${DOCROOT}/site.wsgi
        """,
    ),
}


@pytest.fixture
def old_site(site):
    def start(config="", modules=(), **options):
        config += EDITION.format("old")
        return site(modules=["headers", *modules], config=config, **options)

    return start


@contextlib.contextmanager
def only_worker_busy(server):
    with server.new_client() as client:
        with Gate(server) as gate:
            gate.enter(client)
            yield
        assert client.read_response().body == b"done"


def await_queued(server, count):
    wait_for(lambda: server.state()["gateway"]["queued"] == count, "the queue to fill")


def send(server, path, **options):
    client = server.connect(**options)
    client.send(request_bytes(path, SAFARI))
    return client


def answer_of(client):
    with client:
        return client.read_response()


def verdict(response):
    return response.status, response.headers["x-edition"], response.announces_close


def test_kept_connections_are_answered_and_logged_through_a_pipe(old_site):
    """Their log lines are more than a pipe holds."""
    server = old_site(piped_log("%q"), logs=HELPER_ENDED)
    clients = {f"?{n}-{'x' * 2000}": server.visit(SAFARI) for n in range(100)}
    old = processes(server)
    restart_as(server, "new")
    for query, client in clients.items():
        client.send(request_bytes(f"/index.html{query}", SAFARI))
    assert {verdict(answer_of(client)) for client in clients.values()} == {
        (200, "new", True)
    }
    await_end(old)
    wait_for(lambda: set(piped_lines(server)) >= set(clients), "every log line")
    assert sorted(filter(None, piped_lines(server))) == sorted(clients)


def test_a_running_request_does_not_hang_on_the_old_logger_s_pipe(site):
    server = site(config=piped_log("%q" * 20), logs=HELPER_ENDED)
    client, old = server.connect(), processes(server)
    with Gate(server) as gate:
        code = "note($_GET['gate']); await_gate($_GET['gate']); echo 'done';"
        publish_script(server, "long.php", code)
        client.send(request_bytes(f"/long.php?gate={gate.id}&{'x' * 7000}", CLOSE))
        wait_for(lambda: runs(server)[gate.id], "the script to begin")
        server.graceful()
    assert answer_of(client).body == b"done"
    await_end(old)


@pytest.mark.parametrize(("module", "config"), HELPERS.values(), ids=HELPERS)
def test_waiting_requests_have_the_new_helpers_and_logger(old_site, module, config):
    server = old_site(config + piped_log("%q"), [module], workers=1, logs=HELPER_ENDED)
    server.publish("site.wsgi", WSGI)
    with server.new_client() as client:
        assert client.request("/helped").body == b"hello\n"
    queries = [f"?waiting{n}" for n in range(30)]
    with only_worker_busy(server):
        clients = [send(server, f"/helped{query}") for query in queries]
        await_queued(server, len(clients))
        restart_as(server, "new")
    assert {verdict(answer_of(client)) for client in clients} == {(200, "new", True)}
    wait_for(lambda: set(piped_lines(server)) >= set(queries), "every log line")


def test_a_new_rule_applies_to_every_request_that_has_not_started(old_site):
    server = old_site(workers=1, logs=["AH01630"])
    kept, silent, partial = server.visit(SAFARI), server.connect(), server.connect()
    silent.handshake()
    data = request_bytes("/post.php?denied", SAFARI, body=b"form")
    partial.send(data[:-2])
    with only_worker_busy(server):
        waiting = send(server, "/post.php?denied")
        await_queued(server, 1)
        restart_as(server, "new", "<Files post.php>\nRequire all denied\n</Files>")
    kept.send(data)
    partial.send(data[-2:])
    for client in (waiting, kept, partial):
        assert verdict(answer_of(client)) == (403, "new", True)
    silent.send(data)
    assert answer_of(silent).status == 403
    assert not runs(server)["denied"]


def test_a_request_is_the_same_to_the_new_generation(old_site):
    server = old_site("<IfModule ssl_module>\nSSLOptions +StdEnvVars\n</IfModule>")
    client = server.connect(source="127.0.0.7", server_name="localhost")
    before = gateway.environment(client)
    restart_as(server, "new")
    after = gateway.environment(client)
    differing = {name for name in before | after if before.get(name) != after.get(name)}
    assert differing <= {"REQUEST_TIME", "REQUEST_TIME_FLOAT"}


def host(name, setup, *lines):
    port = "${TLS_PORT}" if setup.tls else "${PORT}"
    tls = TLS_HOST if setup.tls else ""
    opening = f"<VirtualHost 127.0.0.1:{port}>\nServerName {name}\n{tls}"
    return opening + "\n".join([f"SetEnv SITE {name}", *lines, "</VirtualHost>\n"])


def test_a_request_finds_its_host_when_others_come_and_go(site, setup):
    server = site(modules=["env"], logs=["AH01909"])
    base, names = server.config, ["a.test", "b.test", "c.test"]

    def restart_with(names):
        old = set(server.children())
        server.config = base + "".join(host(name, setup) for name in names)
        server.graceful()
        await_end(old)

    def site_of(name):
        return gateway.environment(clients[name], {**SAFARI, "Host": name})["SITE"]

    restart_with(names)
    clients = {name: server.connect(server_name=name) for name in names}
    assert list(map(site_of, names)) == names
    restart_with(["new.test", "c.test", "b.test"])
    assert list(map(site_of, names)) == ["new.test", "b.test", "c.test"]


@pytest.mark.parametrize("stays_on", [True, False], ids=["on", "off"])
def test_a_proxied_address_counts_only_while_the_protocol_is_on(site, setup, stays_on):
    config = host("localhost", setup, "RemoteIPProxyProtocol On")
    server = site(modules=["env", "remoteip"], config=config)
    client = server.connect()
    client.socket.sendall(b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 80\r\n")
    assert gateway.environment(client)["REMOTE_ADDR"] == "192.0.2.7"
    if not stays_on:
        server.config = server.config.replace("Protocol On", "Protocol Off")
    server.graceful()
    if stays_on:
        assert gateway.environment(client)["REMOTE_ADDR"] == "192.0.2.7"
    else:
        client.send(request_bytes("/post.php?refused"))
        assert (client.read_to_end(), runs(server)) == (b"", {})


@pytest.mark.parametrize("workers", [1, 8], ids=["smaller", "larger"])
def test_a_queue_moves_to_a_pool_of_another_size(old_site, workers):
    server = old_site("ServerLimit 8", workers=4, logs=["AH00167", "AH0018[01]"])
    path = "/nap.php?100"
    clients = [send(server, path, source=f"127.0.5.{n}") for n in range(1, 25)]
    server.workers = workers
    restart_as(server, "new")
    assert {answer_of(client).body for client in clients} == {b"done"}
    assert edition(server) == "new"


def test_large_bodies_cross_to_the_new_generation(old_site):
    server = old_site()
    content = publish_random(server, "file")
    uploader, *downloaders = (server.visit(slow_reader=True) for _ in range(3))
    restart_as(server, "new")
    upload = uploader.request("/post.php", body=content)
    assert verdict(upload) == (200, "new", True)
    assert upload.body.decode() == digest(content)
    for client, path in zip(downloaders, ["/file", "/generate.php?file"], strict=True):
        download = client.request(path)
        assert verdict(download) == (200, "new", True)
        assert digest(download.body) == digest(content)


def test_a_site_s_own_connection_header_keeps_nobody_in_an_old_gateway(old_site):
    server = old_site("Header always set Connection keep-alive")
    content = publish_random(server, "file")
    poster, stray, upgrader = (server.visit(SAFARI) for _ in range(3))
    old = processes(server)
    restart_as(server, "new")
    post = poster.request("/post.php", SAFARI, body=content)
    assert (verdict(post), post.body.decode()) == ((200, "new", True), digest(content))
    assert verdict(stray.request("/missing", SAFARI)) == (404, "new", True)
    declined = upgrader.request(headers={**SAFARI, "Upgrade": "websocket"})
    assert verdict(declined) == (200, "new", True)
    await_end(old)


def test_a_request_may_wait_through_several_restarts(old_site):
    server = old_site(workers=1)
    with only_worker_busy(server):
        waiting = send(server, "/post.php?waiting")
        await_queued(server, 1)
        for name in ("second", "third", "last"):
            restart_as(server, name)
    assert verdict(answer_of(waiting)) == (200, "last", True)
    assert runs(server)["waiting"] == 1


@plain_only
def test_streams_that_wait_for_the_pool_to_grow_all_begin(site):
    server = site(workers=150, on_demand=True)
    publish_script(server, "stream.php", STREAM)
    with Gate(server) as gate:
        path = f"/stream.php?{gate.id}"
        clients = [send(server, path, source=f"127.0.3.{n}") for n in range(1, 25)]
        time.sleep(0.5)
        server.graceful()
        assert {client.read_head().status for client in clients} == {200}
    wait_for(lambda: len(gateway.entries(server)) == len(clients), "every log line")


def test_a_downloader_s_next_request_does_not_wait_for_a_stream(site):
    server = site()
    content = publish_random(server, "file")
    with Gate(server) as gate:
        gate.enter(server.connect())
        client, head = begin_download(server, "/file")
        server.graceful()
        visit(server)
        assert digest(client.read_body(head)) == digest(content)
        assert client.request(headers=SAFARI).body == b"hello\n"


def test_a_reload_in_a_flood_applies_at_once(old_site):
    server = old_site()
    code = 'note("flood"); if (!file_exists("run/$id")) usleep(500000);'
    publish_script(server, "search.php", code)
    old_children = set(server.children())
    with Gate(server) as flood:
        path = f"/search.php?{flood.id}"
        clients = [send(server, path, source=f"127.0.4.{n}") for n in range(1, 201)]
        restart_as(server, "new")
        started = runs(server)["flood"]
        assert edition(server) == "new"
        await_end(old_children)
        assert runs(server)["flood"] < started + len(clients) / 4
    responses = list(map(answer_of, clients))
    assert {response.status for response in responses} == {200}
    editions = [response.headers["x-edition"] for response in responses]
    assert editions.count("old") <= started + server.workers
    assert runs(server)["flood"] == len(clients)


def test_two_generations_share_one_memory_budget(serve):
    # The new generation's idle children and gateways may take it a little over.
    site = Site(serve, workers=24, memory="300M", logs=["AKA0041"])
    work = {"mb": 50, "ms": 700}
    site.get("/export", **work)
    before = site.burst(12, "/export", **work)
    site.await_started("/export", 4)
    site.server.graceful()
    assert_answered(before + site.burst(8, "/export", **work))
    assert site.peak_mb() <= 300


def test_without_a_gateway_to_follow_the_old_generation_drains(old_site):
    server = old_site(workers=4, direct=True)
    kept, old = server.visit(SAFARI), processes(server)
    gateway.await_ended(server, 1)
    path = "/nap.php?100"
    waiting = [send(server, path, source=f"127.0.5.{n}") for n in range(1, 25)]
    restart_as(server, "new", "AdaptiveKeepAliveShare Off")
    kept.send(request_bytes("/nap.php?0", SAFARI))
    answers = in_parallel(answer_of, [kept, *waiting])
    assert {answer.body for answer in answers} == {b"done"}
    await_end(old)
    assert (edition(server), server.gateways()) == ("new", [])


def assert_closed_unserved(server, config, **options):
    """Restart into that, with a kept connection and a waiting request."""
    kept, waiting = (server.visit(SAFARI, **options) for _ in range(2))
    data = request_bytes("/post.php?refused", SAFARI, body=b"form")
    old = processes(server)
    with only_worker_busy(server):
        waiting.send(data)
        await_queued(server, 1)
        server.config = config
        server.graceful()
    with contextlib.suppress(ConnectionError):
        kept.send(data)
    for client in (kept, waiting):
        with client:
            assert client.read_to_end() == b""
    await_end(old)
    assert not runs(server)["refused"]


@plain_only
def test_a_connection_to_a_listener_that_has_gone_is_closed(site):
    server = site(workers=1)
    with reserve_port() as holder:
        address, before = holder.getsockname(), server.config
        first = processes(server)
        server.config += f"\nListen 127.0.0.1:{address[1]}"
        server.graceful()
        await_end(first)
        assert_closed_unserved(server, before, address=address)
    visit(server)


STRICTER_TLS = {
    "version": "SSLProtocol TLSv1.3",
    "cipher": "SSLCipherSuite ECDHE-ECDSA-AES256-GCM-SHA384",
    "certificate": "SSLVerifyClient require\nSSLCACertificateFile cert.pem",
}


@tls_only
@pytest.mark.parametrize("rule", STRICTER_TLS.values(), ids=STRICTER_TLS)
def test_a_connection_whose_handshake_would_now_fail_is_closed(site, rule):
    server = site(workers=1, logs=["AH02008", "SSL Library Error"])
    context = client_context(TLS_1_2, ciphers="ECDHE-ECDSA-AES128-GCM-SHA256")
    assert_closed_unserved(server, f"{server.config}\n{rule}", context=context)


@tls_only
def test_a_stricter_rule_spares_connections_that_meet_it(old_site):
    server = old_site()
    client = server.visit(SAFARI)
    restart_as(server, "new", STRICTER_TLS["version"])
    assert verdict(client.request()) == (200, "new", True)


def test_a_connection_without_the_proxy_protocol_s_header_is_closed(site, setup):
    server = site(workers=1, modules=["env", "remoteip"], logs=["AH03507"])
    rule = host("localhost", setup, "RemoteIPProxyProtocol On")
    assert_closed_unserved(server, f"{server.config}\n{rule}")


@plain_only
def test_a_plain_connection_to_a_port_that_now_has_tls_is_closed(site):
    server = site(workers=1, logs=["AH01873"])
    key = self_signed(server.dir, "localhost")
    rule = f"<VirtualHost *:${{PORT}}>\nSSLEngine on\nSSLCertificateFile {key}\n"
    server.modules = [*server.modules, "ssl"]
    assert_closed_unserved(server, f"{server.config}\n{rule}</VirtualHost>")
