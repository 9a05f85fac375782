# SPDX-License-Identifier: Apache-2.0
"""Every client keeps its connection, and none waits for another's request."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import gateway
from support.client import CHROME, PROXIED, SAFARI, SCRIPT, request_bytes
from support.gateway import Gate, digest, new_id, runs, slow_script, visit
from support.parallel import in_parallel
from support.process import wait_for

ACCESS_HOOK = """
function check(r)
    if r.is_initial_req then
        local ledger = io.open(r.document_root .. "/run/ledger", "a")
        ledger:write(r.args .. "\\n")
        ledger:close()
    end
    while r.headers_in["X-Slow"] and not r:stat(r.document_root .. "/run/" .. r.args) do
        r.usleep(20000)
    end
    return apache2.DECLINED
end
"""


@pytest.fixture
def checked_site(site):
    """Its access check notes the query, and with X-Slow waits for that gate."""

    def start(config="", modules=()):
        config += """
            <Location /checked.html>
                LuaHookAccessChecker ${DOCROOT}/hook.lua check
            </Location>
        """
        server = site(modules=["lua", *modules], config=config)
        server.publish("hook.lua", ACCESS_HOOK)
        server.publish("checked.html", "file")
        return server

    return start


def test_forty_users_on_safari_keep_six_connections_each_on_eight_workers(site):
    server = site(workers=8)
    users = [
        [server.visit(SAFARI, source=f"127.0.1.{n}") for _ in range(6)]
        for n in range(1, 41)
    ]

    def load_page(connections):
        form = new_id()
        page = connections[0].request(f"/post.php?{form}", SAFARI, body=b"form")
        for client in connections:
            client.send(request_bytes(headers=SAFARI))
        responses = [page, *(client.read_response() for client in connections)]
        assert {r.headers.get("keep-alive") for r in responses} == {"timeout=120"}
        assert {r.status for r in responses} == {200}
        return form

    forms = in_parallel(load_page, users) + in_parallel(load_page, users)
    assert runs(server) == dict.fromkeys(forms, 1)
    assert all(client.is_open() for user in users for client in user)


def test_nobody_looks_at_who_the_client_is(site):
    """The only worker is busy, which used to be a reason to close connections."""
    server = site(workers=1)
    kinds = [CHROME, SAFARI, SCRIPT, PROXIED, {}]
    clients = [server.visit(headers) for headers in kinds]
    silent = server.connect()
    silent.handshake()
    with slow_script(server, server.connect()):
        for client in clients[::2]:
            client.send(request_bytes("/echo", body=b"early"))
        time.sleep(1.5)
    assert [client.read_response().body for client in clients[::2]] == [b"early"] * 3
    for client in [*clients, silent]:
        assert client.request("/echo", body=b"late").body == b"late"


def test_a_large_post_does_not_wait_for_another_connection_s_request(site):
    server = site()
    slow, poster = server.visit(), server.visit()
    body = b"0123456789" * 600_000
    with slow_script(server, slow):
        response = poster.request("/post.php?large", body=body)
        assert response.body.decode() == digest(body)
    assert runs(server)["large"] == 1


def test_a_file_whose_access_check_turns_slow_holds_up_nobody(checked_site):
    server = checked_site()
    safari, browser = server.visit(SAFARI), server.visit()
    for _ in range(20):
        assert browser.request("/checked.html?quick").body == b"file"
    with Gate(server) as gate:
        slow = {**CHROME, "X-Slow": "1"}
        browser.send(request_bytes(f"/checked.html?{gate.id}", slow))
        wait_for(lambda: runs(server)[gate.id], "the check to begin")
        assert safari.request(headers=SAFARI).body == b"hello\n"
    assert browser.read_response().body == b"file"


def test_a_url_that_is_a_file_or_a_script_by_cookie_runs_its_hooks_once(checked_site):
    config = """
        <Directory ${DOCROOT}>
            RewriteEngine On
            RewriteCond %{HTTP_COOKIE} user
            RewriteRule ^checked.html$ /nap.php?100 [END]
        </Directory>
    """
    server = checked_site(config, ["rewrite"])
    client, ids = server.visit(), [new_id() for _ in range(30)]
    for n, each in enumerate(ids):
        headers, body = ({"Cookie": "user"}, b"done") if n % 10 == 9 else ({}, b"file")
        assert client.request(f"/checked.html?{each}", CHROME | headers).body == body
    server.stop()
    assert runs(server) == dict.fromkeys(ids, 1)
    assert len(gateway.entries(server)) == 1 + len(ids)


def test_garbage_and_clients_that_never_read_cost_only_themselves(site):
    server = site(logs=["AH00135", "AH02032", "AH00126"])
    kept = server.visit()
    for garbage in [b"\0" * 70_000, b"\r\n" * 500, b"\x16\x03\x01\xff\xff", b"\xff\n"]:
        for _ in range(8):
            with contextlib.suppress(ConnectionError):
                server.connect().socket.sendall(garbage)
    for _ in range(2):
        server.connect(slow_reader=True).send(request_bytes("/large") * 200)
    visit(server)
    assert kept.request().status == 200


def test_a_client_that_never_pauses_does_not_starve_the_others(site):
    server = site(workers=1)
    eager = server.connect()
    with ThreadPoolExecutor(1) as pool:
        others = pool.submit(lambda: [visit(server) for _ in range(5)])
        eager.send(request_bytes() * 20)
        while not others.done():
            eager.send(request_bytes())
            assert eager.read_response().status == 200
        others.result()


def test_a_script_may_call_its_own_site(site):
    server = site()
    call = f'echo file_get_contents("{server.url("/nap.php?10")}");'
    gateway.publish_script(server, "call.php", call)
    clients = [server.visit() for _ in range(8)]
    assert [client.request("/call.php").body for client in clients] == [b"done"] * 8
