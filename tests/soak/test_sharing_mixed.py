# SPDX-License-Identifier: Apache-2.0
"""Every kind of user and request at once on a small pool, through restarts."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import neighbours
from support.client import CHROME, SAFARI, SCRIPT
from support.setups import LARGE_BODY
from support.sharing import PREFORK, User

PERIODS, PERIOD_S = 6, 5
BROWSERS, PROTECTED = [CHROME] * 24, [SAFARI] * 3 + [SCRIPT]
#: These wait for a second child, and a pool this small may have none.
SLOW = [
    neighbour
    for neighbour in neighbours.SCRIPTS + neighbours.TRANSFERS
    if neighbour is not neighbours.script_that_calls_its_server
]


def browse(server, seed, headers, done):
    """Return the ids of the scripts that this user saw run."""
    chance, ids = random.Random(seed), []
    source = f"127.0.1.{seed + 1}"
    user = User(server, headers, lambda: server.new_client(source=source))
    while not done.wait(chance.expovariate(5)):
        (action,) = chance.choices(
            ["file", "large", "post", "slow", "leave", "ahead"], [70, 5, 8, 3, 10, 4]
        )
        if action == "file":
            user.visit()
        elif action == "large":
            assert user.request("/large").body == LARGE_BODY
        elif action == "post":
            ids.append(neighbours.post(user))
        elif action == "slow":
            neighbour = chance.choice(SLOW)
            with neighbours.running(neighbour, server, user) as gate:
                time.sleep(chance.uniform(0.1, 0.8))
            ids += [gate.id] * (neighbour in neighbours.SCRIPTS)
        elif action == "leave":
            user.leave()
        else:
            with server.new_client(source=source) as spare:
                spare.handshake()
                time.sleep(chance.uniform(0, 1))
    user.leave()
    return ids


@pytest.mark.parametrize("setup", PREFORK)
@pytest.mark.parametrize("restarts", [False, True], ids=["steady", "restarts"])
def test_no_request_is_lost_or_run_twice(serve, setup, backend_url, restarts):
    # In a restart, even stock closes without notice if a response has begun.
    crowd = BROWSERS if restarts else BROWSERS + PROTECTED
    config = "AcceptFilter http none\nMaxConnectionsPerChild 60"
    server = neighbours.start(serve, setup, backend_url, workers=8, config=config)
    done = threading.Event()
    with ThreadPoolExecutor(len(crowd)) as pool:
        users = [pool.submit(browse, server, *who, done) for who in enumerate(crowd)]
        try:
            for period in range(PERIODS):
                if restarts and period:
                    server.graceful()
                time.sleep(PERIOD_S)
        finally:
            done.set()
    ids = [script for user in users for script in user.result()]
    assert neighbours.runs(server) == dict.fromkeys(ids, 1)
    state = server.state()
    assert state["shared_total"] > 100
    assert state["resends_total"] > 0
