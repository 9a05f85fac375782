# SPDX-License-Identifier: Apache-2.0
"""The ways in which a service manager or a container restricts httpd. Needs root."""

import contextlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import gateway, http2
from support.client import SAFARI
from support.installed import VERSION, run
from support.process import wait_for
from support.setups import Server, Setup

#: What Docker leaves to root. akactl has to do without CAP_SYS_PTRACE.
AS_IN_DOCKER = (
    "setpriv",
    "--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,"
    "+setpcap,+net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap",
)
_AS_NOBODY = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
# A server starts in its own directory.
_GIVE_DIRECTORY = ("sh", "-c", 'chown -R nobody . && exec "$@"', "sh")
_AS_A_UNIT = (
    *("unshare", "--mount", sys.executable),
    str(Path(__file__).with_name("programs") / "hardened_unit.py"),
)


@dataclass(frozen=True)
class Confinement:
    name: str
    #: Commands that exec their arguments: the server, and an operator's akactl.
    server: tuple[str, ...] = ()
    operator: tuple[str, ...] = ()
    is_init: bool = False

    def start(
        self, serve: Callable[..., Server], host: str = "module", **options: Any
    ) -> Server:
        """The PHP site of support.gateway, with HTTP/2. The options are Server's."""
        setup = Setup("prefork", host, tls=True, gateway=True)
        options |= {"prefix": self.server, "is_init": self.is_init}
        options["config"] = http2.PROTOCOLS + options.get("config", "")
        return gateway.start(serve, setup, **options)

    def status(self, server: Server, akactl: Path) -> dict[str, Any]:
        words: list[object] = [*self.operator, akactl, "status", "--json"]
        if self.is_init:
            words[:0] = ["nsenter", f"--target={server.pid}", "--mount", "--pid"]
        else:
            words.append(server.pid)
        state: dict[str, Any] = json.loads(run(*words))
        return state


CONTAINER = Confinement("container", AS_IN_DOCKER, AS_IN_DOCKER, is_init=True)
UNIT = Confinement("systemd-unit", (*_AS_A_UNIT, *AS_IN_DOCKER))
CONFINEMENTS = (
    Confinement("root"),
    Confinement("user", (*_GIVE_DIRECTORY, *_AS_NOBODY), _AS_NOBODY),
    CONTAINER,
    Confinement(
        "container-user", (*_GIVE_DIRECTORY, *_AS_NOBODY), _AS_NOBODY, is_init=True
    ),
    UNIT,
)


def check_serves_php(server: Server, confinement: Confinement, akactl: Path) -> None:
    """Fails unless it holds more visitors than stock, says so, and speaks HTTP/2."""
    download = gateway.publish_random(server, "download")
    visitors = [server.connect() for _ in range(3 * server.workers)]
    for visitor in visitors * 2:
        seen = gateway.environment(visitor)
        assert (seen["REMOTE_PORT"], seen["HTTPS"]) == (str(visitor.port), "on")
    assert visitors[0].request("/download", SAFARI).body == download
    assert gateway.entry(server, "/download").held

    def status_with_visitors() -> dict[str, Any] | None:
        state = confinement.status(server, akactl)
        return state if state["connections_held"] == len(visitors) else None

    state = wait_for(status_with_visitors, "akactl to count the visitors")
    assert state["version"] == VERSION
    for visitor in visitors:
        visitor.close()
    with contextlib.closing(http2.Http2Client(server)) as client:
        assert json.loads(client.get("/env.php"))["SERVER_PROTOCOL"] == "HTTP/2.0"
