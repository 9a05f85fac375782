# SPDX-License-Identifier: Apache-2.0
"""Ways to make a server run out of workers."""

import contextlib
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from support.client import Client
from support.process import wait_for
from support.setups import Server

#: Not 127.0.0.1, so that a test can protect its own clients and not these.
CROWD_ADDRESS = "127.0.0.2"


def capacity(server: Server) -> int:
    """How many idle connections a stock server takes before newcomers queue."""
    # AsyncRequestWorkerFactor's default lets event hold two more per thread.
    return server.workers * (3 if server.mpm == "event" else 1)


def overfill(server: Server, **options: Any) -> list[Client]:
    """Serve twice as many browsers as fit, of which none leaves by itself.

    A stock server stalls half-way until its KeepAliveTimeout, which outlasts a
    client's patience. So returning at all shows that room was made.
    """
    return [server.visit(**options) for _ in range(2 * capacity(server))]


def room_made(server: Server) -> int:
    """How often a connection has been closed for a newcomer."""
    state = server.state()
    counters = ("closed_early_total", "closed_announced_total")
    return sum(state[counter] for counter in counters)


def assert_makes_room(server: Server, **options: Any) -> None:
    before = room_made(server)
    for client in overfill(server, **options):
        client.close()
    assert room_made(server) > before


@contextlib.contextmanager
def pressure(server: Server) -> Iterator[None]:
    """Browse in the background with more users than the server has room for.

    Begins once the server has had to make room.
    """
    done = threading.Event()
    users = capacity(server) * 3 // 2
    # With no thread free, even a stock event child drops all its idle
    # connections. So keep it short of room, but not of threads.
    turn = threading.Semaphore(server.workers // 4 if server.mpm == "event" else users)
    with ThreadPoolExecutor(users) as pool:
        browsing = [pool.submit(_browse, server, n, turn, done) for n in range(users)]
        try:
            wait_for(lambda: _has_made_room(server), "the pool to run out")
            yield
        finally:
            done.set()
        for user in browsing:
            user.result()


def _has_made_room(server: Server) -> bool:
    time.sleep(0.2)
    if server.setup.gateway:
        # It has no need to, once there are more users than workers.
        return bool(server.state()["connections_total"] > server.workers)
    return room_made(server) > 0


def _browse(
    server: Server, seed: int, turn: threading.Semaphore, done: threading.Event
) -> None:
    chance = random.Random(seed)
    done.wait(chance.uniform(0, 0.5))
    while not done.is_set():
        with contextlib.ExitStack() as stack:
            # One turn for the page. The server would learn a wait for another.
            with turn:
                client = stack.enter_context(server.new_client(source=CROWD_ADDRESS))
                _load_page(client, chance)
            done.wait(chance.uniform(1.5, 3))
            with turn:
                client.close()


def _load_page(client: Client, chance: random.Random) -> None:
    response = client.request()
    assert response.status == 200, response
    # A request on a reused connection may cross a close at any time.
    with contextlib.suppress(ConnectionError):
        for _ in range(chance.randint(2, 6)):
            if response.announces_close:
                break
            time.sleep(chance.uniform(0.01, 0.08))
            response = client.request()
