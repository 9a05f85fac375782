# SPDX-License-Identifier: Apache-2.0
"""The ways a balancer is recognised, and users who pause behind one."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from support import access_log
from support.client import CHROME, Client, request_bytes
from support.haproxy import SOURCE, haproxy
from support.pressure import pressure
from support.setups import EVERY, MODULE, Server

_USER = {**CHROME, "User-Agent": CHROME["User-Agent"] + " balanced"}
# HAProxy passes on Connection: keep-alive in HTTP/1.0 only. Without it no
# request looks like a browser's, and recognition would not be put to the test.
_REQUESTS = (
    request_bytes(headers=_USER, version="1.0"),
    request_bytes("/echo", _USER, body=b"form"),
    request_bytes(headers=_USER, version="1.0"),
    request_bytes(headers=_USER),
)


@dataclass(frozen=True)
class Recognition:
    name: str
    haproxy_directive: str = ""
    httpd_directive: str = ""
    protect: str = "none"

    def server_options(self) -> dict[str, Any]:
        return {
            "threads": 16,
            "keepalive_timeout": 650,
            "modules": ["remoteip"],
            "config": f"{access_log.CONFIG}\n{self.httpd_directive}",
            "protect": self.protect,
        }


UNRECOGNISED = Recognition("unrecognised")
_BY_HEADER = Recognition("header", "option forwardfor")
_BY_REMOTEIP = Recognition(
    "remoteip",
    "option forwardfor header X-Client-IP",
    f"RemoteIPHeader X-Client-IP\nRemoteIPInternalProxy {SOURCE}",
)
_BY_ADDRESS = Recognition("address", protect=SOURCE)

CASES = [
    *((setup, _BY_HEADER) for setup in EVERY),
    *((setup, _BY_REMOTEIP) for setup in MODULE),
    *((setup, _BY_ADDRESS) for setup in EVERY),
]


def sweep(
    server: Server, recognition: Recognition, pauses_ms: Sequence[int]
) -> tuple[list[int], list[int]]:
    """Send a request through HAProxy after each pause, with the pool short.

    Raises on a 502 or a failed health check. Returns the pauses that HAProxy's
    connection survived, and those that it did not.
    """
    with pressure(server), haproxy(server, recognition.haproxy_directive) as front:
        for request, pause_ms in zip(itertools.cycle(_REQUESTS), pauses_ms):
            time.sleep(pause_ms / 1000)
            # On a user's later requests HAProxy hides a failure by hanging up.
            with Client(front) as user:
                user.send(request)
                assert user.read_response().status == 200
    server.stop()

    log = access_log.read(server)
    assert {entry.status for entry in log if entry.agent == "-"} == {200}, "health"
    entries = [entry for entry in log if entry.agent == _USER["User-Agent"]]
    return access_log.pauses_by_fate(entries, pauses_ms)
