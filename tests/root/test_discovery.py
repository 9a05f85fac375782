# SPDX-License-Identifier: Apache-2.0
"""With no pid, akactl takes the only server that its user can see."""

import contextlib
import json
import os
import shutil

import pytest

from live.operator.tools import akactl
from support import build
from support.httpd import Httpd

#: In a range that Debian reserves, so no account has it.
UNUSED_ID = 65000 + os.getpid() % 500


@pytest.fixture
def stranger():
    """A command prefix for a user who can see no other test's servers."""
    return [
        "setpriv",
        f"--reuid={UNUSED_ID}",
        f"--regid={UNUSED_ID}",
        "--clear-groups",
    ]


class StrangersHttpd(Httpd):
    def _prepare(self, stack):
        super()._prepare(stack)
        self.error_log_path.touch()
        for path in (self.dir, self.error_log_path):
            os.chown(path, UNUSED_ID, UNUSED_ID)


def test_one_server_then_two_then_none(stranger):
    with contextlib.ExitStack() as stack:

        def start(host, workers):
            server = StrangersHttpd(
                host=host, workers=workers, tls=False, prefix=stranger
            )
            return stack.enter_context(server)

        def status():
            return akactl("status", "--json", prefix=stranger, program=program)

        first = start("both", 3)
        program = shutil.copy(build.built("akactl"), first.dir)
        assert json.loads(status().stdout)["workers"] == 3

        second = start("shim", 2)
        listed = status().stderr.partition("name one by its pid:")[2]
        lines = {int(line.split()[0]): line for line in listed.strip().splitlines()}
        assert lines.keys() == {first.pid, second.pid}
        for server in (first, second):
            assert f" port {server.port} " in lines[server.pid]
            assert str(server.config_path) in lines[server.pid]

        first.stop()
        assert json.loads(status().stdout)["host"] == "shim"
        second.stop()
        assert "found no server" in status().stderr
