# SPDX-License-Identifier: Apache-2.0
"""What shows which configuration served a request, and what a restart left behind."""

from collections.abc import Collection

from support.gateway import is_running
from support.process import wait_for
from support.setups import Server

#: Needs mod_headers. The last such line in a configuration counts.
EDITION = "\nHeader always set X-Edition {}\n"
#: What stock logs too: an ended logger's exit, and a line that came too late for it.
HELPER_ENDED = ["AH00167", "AH00646"]


def piped_log(fields: str) -> str:
    """A log whose program a restart ends, as it does rotatelogs."""
    return f'\nGlobalLog "|$exec cat >>${{DIR}}/piped.log" "{fields}"\n'


def piped_lines(server: Server) -> list[str]:
    path = server.dir / "piped.log"
    return path.read_text().split("\n")[:-1] if path.exists() else []


def edition(server: Server) -> str | None:
    with server.new_client() as client:
        return client.request().headers.get("x-edition")


def restart_as(server: Server, name: str, config: str = "") -> None:
    server.config += f"\n{config}{EDITION.format(name)}"
    server.graceful()


def processes(server: Server) -> set[int]:
    return {*server.gateways(), *server.children()}


def await_end(pids: Collection[int]) -> None:
    wait_for(lambda: not any(map(is_running, pids)), "the old processes to end")
