# SPDX-License-Identifier: Apache-2.0
"""Users who outnumber a prefork server's children, and which child holds whom."""

import contextlib
import os
import re
import select
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from support.client import CHROME, SAFARI, Client, Headers, Response, request_bytes
from support.process import wait_for
from support.setups import Server, Setup

#: With TLS, a server has two Listen lines and so an accept mutex. Without, one.
PREFORK = [Setup("prefork"), Setup("prefork", tls=True)]

#: The longest that anybody may wait behind another connection's request.
WAIT_LIMIT_S = 0.5


class User:
    """One connection at a time, and a new one whenever the last has ended.

    Like Chrome, a user with its headers sends a request again if a connection
    that had been used ends before the response begins. Any other user raises.
    """

    def __init__(
        self,
        server: Server,
        headers: Headers = CHROME,
        connect: Callable[[], Client] | None = None,
    ) -> None:
        self.headers = headers
        self._connect = connect or server.connect
        self._client: Client | None = None
        #: Responses begun on the present connection.
        self.responses = 0
        self.resends = 0
        #: How long each attempt took to meet a response or a close.
        self.waits_s: list[float] = []

    @property
    def client(self) -> Client:
        if not self._client:
            self._client, self.responses = self._connect(), 0
        return self._client

    @property
    def connected(self) -> bool:
        return self._client is not None

    def leave(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def begin(self, send: Callable[[Client], None]) -> Response:
        """The head of the response to whatever send sends."""
        if self._client and self.responses and has_ended(self._client):
            assert self._resends, "a protected client's connection was closed"
            self.leave()
        try:
            return self._attempt(send)
        except ConnectionError:
            if not (self.responses and self._resends):
                raise
        self.leave()
        self.resends += 1
        return self._attempt(send)

    def finish(self, response: Response) -> Response:
        response.body = self.client.read_body(response)
        if response.announces_close:
            self.leave()
        return response

    def request(
        self, path: str = "/index.html", *, body: bytes | None = None
    ) -> Response:
        data = request_bytes(path, self.headers, body=body)
        return self.finish(self.begin(lambda client: client.send(data)))

    def visit(self) -> "User":
        response = self.request()
        assert (response.status, response.body) == (200, b"hello\n")
        return self

    @property
    def _resends(self) -> bool:
        return "Chrome/" in self.headers["User-Agent"]

    def _attempt(self, send: Callable[[Client], None]) -> Response:
        started = time.monotonic()
        try:
            send(self.client)
            head = self.client.read_head()
        finally:
            self.waits_s.append(time.monotonic() - started)
        self.responses += 1
        return head


def kept_safari(server: Server) -> User:
    """A Safari user with an idle connection.

    While the server is crowded, it rightly tells Safari to close.
    """
    user = User(server, SAFARI)
    wait_for(lambda: user.visit().connected, "Safari to be kept")
    return user


def has_ended(client: Client, within_s: float = 0) -> bool:
    """Whether the server has closed. Unread data, such as a TLS ticket, is no sign."""
    poller = select.poll()
    poller.register(client.socket, select.POLLRDHUP)
    return bool(poller.poll(within_s * 1000))


def socket_inodes(pid: int) -> set[int]:
    links = []
    with contextlib.suppress(FileNotFoundError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(descriptor))
    return {int(inode) for inode in re.findall(r"socket:\[(\d+)", " ".join(links))}


def accepted(server: Server) -> dict[tuple[str, int], int]:
    """The inode of the server's end of each open connection, by client address."""
    query = f"ss -Htne state established sport = :{server.endpoint[1]}"
    listing = subprocess.check_output(query.split(), text=True)
    found = re.findall(r":\d+ +([\d.]+):(\d+) .*?ino:(\d+)", listing)
    return {(address, int(port)): int(inode) for address, port, inode in found}


def holders(server: Server, clients: Iterable[Client]) -> list[int | None]:
    """The child that has each connection open, by the kernel's account."""
    inodes = accepted(server)
    owners = {i: pid for pid in server.children() for i in socket_inodes(pid)}
    return [owners.get(inodes.get(c.socket.getsockname(), 0)) for c in clients]


def holder(server: Server, client: Client) -> int:
    return wait_for(lambda: holders(server, [client])[0], "a child to accept", 10)


def by_child(server: Server, users: Iterable[User]) -> dict[int, list[User]]:
    """For each child, those of the users whose connection it holds."""
    present = [user for user in users if user.connected]
    found: dict[int, list[User]] = {pid: [] for pid in server.children()}
    pids = holders(server, [user.client for user in present])
    for user, pid in zip(present, pids, strict=True):
        if pid in found:
            found[pid].append(user)
    return found


def crowd(server: Server, each: int = 3, **options: Any) -> dict[int, list[User]]:
    """Bring idle browsers until every child holds so many, which only sharing can.

    The options are Client's.
    """
    users: list[User] = []
    while len(users) < 20 * each * server.workers:
        # After a graceful restart or a death, httpd forks one child a second.
        wait_for(lambda: len(server.children()) == server.workers, "a full pool")
        held = by_child(server, users)
        missing = sum(max(0, each - len(some)) for some in held.values())
        if len(held) == server.workers and not missing:
            return held
        for _ in range(max(missing, 1)):
            user = User(server, connect=lambda: server.connect(**options))
            users.append(user.visit())
    counts = [len(some) for some in held.values()]
    raise AssertionError(f"of {len(users)} browsers, the children hold {counts}")


def everyone(held: dict[int, list[User]]) -> list[User]:
    return [user for users in held.values() for user in users]


def private_kb(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0])
