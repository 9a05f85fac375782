# SPDX-License-Identifier: Apache-2.0
"""The server's own record of which connection each request came on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from support.httpd import Httpd

CONFIG = r'CustomLog requests.log "%{usec}t %{remote}p %X %>s %{User-Agent}i"'


@dataclass(frozen=True)
class Entry:
    #: The client's port, which stands for its connection.
    port: int
    #: Whether the response offered to keep the connection.
    kept: bool
    status: int
    agent: str


def read(server: Httpd) -> list[Entry]:
    """The requests so far, of a server whose configuration includes CONFIG."""
    entries = []
    # By arrival, as a request may be logged after the client has sent its next.
    for line in sorted((server.dir / "requests.log").read_text().splitlines()):
        _, port, fate, status, agent = line.split(" ", 4)
        entries.append(Entry(int(port), fate == "+", int(status), agent))
    return entries


def pauses_by_fate(
    entries: Sequence[Entry], pauses_ms: Sequence[int]
) -> tuple[list[int], list[int]]:
    """The pauses that a kept connection survived, and those that it did not.

    entries are one client's requests, each made after the matching pause.
    """
    assert len(entries) == len(pauses_ms), "a request was lost, or sent twice"
    survived: list[int] = []
    lost: list[int] = []
    pairs = itertools.pairwise(entries)
    for pause_ms, (before, after) in zip(pauses_ms[1:], pairs, strict=True):
        if before.kept:
            (survived if before.port == after.port else lost).append(pause_ms)
    return survived, lost
