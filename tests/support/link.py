# SPDX-License-Identifier: Apache-2.0
"""Two private network namespaces, joined by a link with real delay.

with DelayedLink(rtt_ms=40) as link:
    with Httpd(address=link.server_address, prefix=link.server_prefix) as server:
        subprocess.run([*link.client_prefix, "curl", server.url()])
        with link.as_client():
            peer = socket.create_connection((link.server_address, server.port))

Loopback acknowledges at once, which hides what a close does to data in flight.
The delay comes from vde-wirefilter, since not every kernel has netem.
"""

import contextlib
import ctypes
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from support.process import ProcessGroup, find_program, wait_for

_CLONE_NEWNET = 0x40000000
_TAPS = ("server", "client")


def unavailable() -> str | None:
    """Why no link can be made here, if none can."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    if not os.path.exists("/dev/net/tun"):
        return "there is no /dev/net/tun"
    try:
        for program in ("ip", "vde_switch", "wirefilter"):
            find_program(program)
    except FileNotFoundError as error:
        return str(error)
    if subprocess.run(
        ["unshare", "--net", "true"], capture_output=True, check=False
    ).returncode:
        return "network namespaces are not permitted"
    return None


@dataclass(kw_only=True)
class DelayedLink:
    """The namespaces have no names, so they vanish with their processes."""

    rtt_ms: float = 40

    # A documentation range, because peers at private addresses are protected.
    server_address = "192.0.2.1"
    client_address = "192.0.2.2"

    def __enter__(self) -> "DelayedLink":
        with contextlib.ExitStack() as stack:
            self._dir = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="aka-"))
            )
            self._server_pid = self._make_namespace(stack)
            self._client_pid = self._make_namespace(stack)
            #: Commands that exec their arguments at one end of the link.
            self.server_prefix = _enter(self._server_pid)
            self.client_prefix = _enter(self._client_pid)
            self._join(stack)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def as_client(self) -> Iterator[None]:
        """Sockets that this thread makes meanwhile stay at the client's end."""
        with (
            open("/proc/thread-self/ns/net") as home,
            open(f"/proc/{self._client_pid}/ns/net") as away,
        ):
            _set_namespace(away.fileno())
            try:
                yield
            finally:
                _set_namespace(home.fileno())

    def _start(self, stack: contextlib.ExitStack, *command: str) -> int:
        return stack.enter_context(ProcessGroup(command, self._dir / "log")).pid

    def _start_vde(self, stack: contextlib.ExitStack, command: str) -> None:
        # These programs exit at the end of their input.
        self._start(
            stack, *self.server_prefix, "sh", "-c", f"sleep infinity | {command}"
        )

    def _make_namespace(self, stack: contextlib.ExitStack) -> int:
        pid = self._start(stack, "unshare", "--net", "sleep", "infinity")
        ours = os.readlink("/proc/thread-self/ns/net")
        wait_for(lambda: os.readlink(f"/proc/{pid}/ns/net") != ours, "a namespace")
        return pid

    def _join(self, stack: contextlib.ExitStack) -> None:
        # Both taps are opened in the server's namespace, and one is then moved.
        hub = self._dir / "hub"
        for tap in _TAPS:
            _ip(self._server_pid, f"tuntap add {tap} mode tap")
        self._start_vde(stack, f"vde_switch --hub --tap server --sock {hub}")
        wait_for((hub / "ctl").exists, "vde_switch")
        self._start_vde(stack, f"wirefilter -v {hub}:tap://client -d {self.rtt_ms / 2}")
        _ip(self._server_pid, "link set client up")
        wait_for(
            lambda: "LOWER_UP" in _ip(self._server_pid, "link show client"),
            "wirefilter",
        )
        _ip(self._server_pid, f"link set client netns {self._client_pid}")

        for pid, tap, address in (
            (self._server_pid, "server", self.server_address),
            (self._client_pid, "client", self.client_address),
        ):
            _ip(pid, "link set lo up")
            _ip(pid, f"address add {address}/24 dev {tap}")
            _ip(pid, f"link set {tap} up")


def _enter(pid: int) -> tuple[str, ...]:
    return ("nsenter", f"--net=/proc/{pid}/ns/net")


def _ip(pid: int, arguments: str) -> str:
    command = [*_enter(pid), find_program("ip"), *arguments.split()]
    return subprocess.check_output(command, text=True)


def _set_namespace(fd: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(fd, _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns failed")
