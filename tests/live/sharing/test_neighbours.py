# SPDX-License-Identifier: Apache-2.0
"""The four rules of sharing: a slow request holds up no other connection."""

import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import neighbours
from support.client import SAFARI, SCRIPT, request_bytes
from support.neighbours import post, running, runs
from support.parallel import in_parallel
from support.process import wait_for
from support.setups import LARGE_BODY
from support.sharing import (
    WAIT_LIMIT_S,
    User,
    crowd,
    everyone,
    has_ended,
    holder,
    holders,
    kept_safari,
)

#: For Safari, the unfinished newcomer, the neighbour and its call, and the rest.
WORKERS = 6
#: A busy machine may spoil one round's timing, so the median counts.
ROUNDS = 3


class Unfinished:
    """A newcomer half-way through its TLS handshake, or else its request line."""

    def __init__(self, server):
        self.user = User(server, SAFARI)
        client, self._request = self.user.client, request_bytes(headers=SAFARI)
        if server.tls:
            client.socket.sendall(client.advance_handshake())
            self._withheld = client.advance_handshake()
        else:
            client.send(self._request[:5])
            self._withheld, self._request = self._request[5:], b""

    def finish(self):
        def send(client):
            client.socket.sendall(self._withheld)
            client.send(self._request)

        assert self.user.finish(self.user.begin(send)).body == b"hello\n"


def play_round(server, neighbour, beside):
    """The longest wait of anybody else's, while one user makes a slow request."""
    held = crowd(server, each=3)
    safari, unfinished = kept_safari(server), Unfinished(server)
    taken = {
        "safari": holder(server, safari.client),
        "unfinished": holder(server, unfinished.user.client),
    }
    child = taken.get(beside) or min(held.keys() - taken.values())
    slow, reader, poster = held[child][:3]
    others = [user for user in everyone(held) if user is not slow]
    forms = []

    def keep_reading(user):
        for pause_s in (0.02, 0.25, 0.25):
            time.sleep(pause_s)
            user.visit()

    def later(pause_s, action):
        time.sleep(pause_s)
        action()

    def post_and_leave():
        forms.append(post(poster))
        poster.leave()

    def safari_browses():
        safari.visit()
        forms.append(post(safari))
        keep_reading(safari)

    readers = [reader, *(users[0] for pid, users in held.items() if pid != child)]
    for user in [*others, safari]:
        user.waits_s.clear()
    with running(neighbour, server, slow) as gate:
        actions = [
            *(lambda user=user: keep_reading(user) for user in readers),
            lambda: later(0.02, post_and_leave),
            lambda: later(0.05, safari_browses),
            lambda: later(0.5, unfinished.finish),
        ]
        in_parallel(lambda action: action(), actions)

    counts = runs(server)
    assert [counts[form] for form in forms] == [1, 1]
    assert counts[gate.id] == (neighbour in neighbours.SCRIPTS)
    witnesses = [*others, safari, unfinished.user]
    for user in [slow, *witnesses]:
        user.leave()
    return max(wait_s for user in witnesses for wait_s in user.waits_s)


@pytest.mark.parametrize("neighbour", neighbours.SCRIPTS + neighbours.TRANSFERS)
def test_nobody_waits_long_behind(serve_scripts, neighbour):
    server = serve_scripts(workers=WORKERS)
    for beside in ("browsers", "safari", "unfinished"):
        waits_s = [play_round(server, neighbour, beside) for _ in range(ROUNDS)]
        assert statistics.median(waits_s) <= WAIT_LIMIT_S, beside
    assert set(runs(server).values()) == {1}


def test_the_site_goes_on_during_a_ten_second_script(serve_scripts):
    server = serve_scripts(workers=WORKERS)
    held = crowd(server)
    safari = kept_safari(server)
    slow, *browsers = held[holder(server, safari.client)]
    forms = []
    with ThreadPoolExecutor(1) as pool:
        script = pool.submit(slow.request, "/sleep.php?sleep")
        while not script.done():
            in_parallel(User.visit, [safari, *browsers])
            forms.append(post(safari))
            time.sleep(0.3)
        assert script.result().body == b"done"
    assert runs(server) == dict.fromkeys(["sleep", *forms], 1)
    for user in [safari, *browsers]:
        assert statistics.median(user.waits_s) <= WAIT_LIMIT_S
        assert max(user.waits_s) < 5


def test_a_child_holds_one_connection_that_it_may_not_close(serve, setup):
    server = serve(setup, workers=WORKERS)
    crowd(server)
    kept = [User(server, who).visit() for who in (SAFARI, SCRIPT)]
    kept += [Unfinished(server).user for _ in range(2)]
    children = [holder(server, user.client) for user in kept if user.connected]
    assert len(children) >= 3
    assert len(set(children)) == len(children)


def test_a_newcomer_waits_for_a_child_whose_connections_are_all_browsers(serve, setup):
    server = serve(setup, workers=1)
    browsers = everyone(crowd(server))
    unfinished, newcomer = Unfinished(server), User(server)
    holder(server, unfinished.user.client)
    newcomer.client.socket.sendall(
        newcomer.client.advance_handshake() if setup.tls else b"\r\n"
    )
    time.sleep(0.7)
    assert holders(server, [newcomer.client]) == [None]
    unfinished.finish()
    unfinished.user.leave()
    for user in [newcomer, *browsers]:
        user.visit()


def test_a_static_file_is_served_beside_a_protected_client(serve, setup):
    server = serve(setup, workers=WORKERS)

    def stays_beside_safari():
        browsers = everyone(crowd(server, each=1))
        safari = kept_safari(server)
        # A browser whose page is over is let go, so these go on with theirs.
        connections = [user.client for user in browsers]
        for user in browsers * 3:
            user.visit()
        kept = [user.client for user in browsers] == connections
        child, *children = holders(server, [u.client for u in [safari, *browsers]])
        for user in [safari, *browsers]:
            user.leave()
        return kept and child in children

    assert statistics.median(stays_beside_safari() for _ in range(5))


@pytest.mark.parametrize("who", ["browser", "safari"])
def test_a_slow_request_lets_the_idle_browsers_go(serve_scripts, who):
    server = serve_scripts(workers=WORKERS)
    held = crowd(server)
    slow = kept_safari(server) if who == "safari" else everyone(held)[0]
    beside = held.pop(holder(server, slow.client))
    with running(neighbours.php_script, server, slow):
        for user in beside:
            if user is not slow:
                user.client.wait_closed()
    assert slow.resends == 0
    assert not any(has_ended(user.client) for user in everyone(held))


def test_a_request_closed_behind_a_slow_one_is_never_run(serve_scripts):
    server = serve_scripts(workers=1)
    slow, *waiting = everyone(crowd(server, each=5))
    with running(neighbours.php_script, server, slow) as gate:
        wait_for(lambda: runs(server)[gate.id], "the script to begin")
        for user in waiting:
            user.client.send(request_bytes("/post.php?unanswered", body=b"form"))
        for user in waiting:
            with contextlib.suppress(ConnectionResetError):
                user.client.wait_closed()
    slow.leave()
    form = post(User(server))
    assert runs(server) == {gate.id: 1, form: 1}


def test_a_response_on_its_way_survives_a_slow_neighbour(serve_scripts):
    """The child is done with /large once the send buffer has taken it."""
    server = serve_scripts(workers=1)
    slow, reader, *_ = everyone(crowd(server, slow_reader=True))
    head = reader.begin(lambda client: client.send(request_bytes("/large")))
    with running(neighbours.php_script, server, slow) as gate:
        wait_for(lambda: runs(server)[gate.id], "the script to begin")
        time.sleep(1)
        # Unread input turns a careless close into a reset.
        reader.client.send(request_bytes())
    time.sleep(0.5)
    assert reader.client.read_body(head) == LARGE_BODY


def test_pipelined_requests_are_all_answered(serve, setup):
    server = serve(setup, workers=1)
    browsers = everyone(crowd(server))
    for user in browsers:
        user.client.send(request_bytes() * 3)
    for user in browsers:
        assert [user.client.read_response().body for _ in range(3)] == [b"hello\n"] * 3


def test_a_browser_that_never_pauses_does_not_starve_the_others(serve, setup):
    server = serve(setup, workers=1)
    eager, *others = everyone(crowd(server))
    with ThreadPoolExecutor(1) as pool:
        visits = pool.submit(
            lambda: [user.visit() for user in [*others, User(server)] * 5]
        )
        while not visits.done():
            eager.visit()
    waits_s = [wait_s for user in visits.result() for wait_s in user.waits_s]
    assert statistics.median(waits_s) <= WAIT_LIMIT_S
