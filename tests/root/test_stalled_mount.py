# SPDX-License-Identifier: Apache-2.0
"""A network file system that stalls holds up only the downloads from it."""

import contextlib
import os
import subprocess
import sys
import time

import pytest

from support import build, gateway
from support.installed import public_directory
from support.process import ProcessGroup, wait_for
from support.setups import GATEWAY

PROGRAM = build.ROOT / "tests/support/programs/stalling_fs.py"


@pytest.fixture
def mount(tmp_path):
    with public_directory() as point:
        command = [sys.executable, str(PROGRAM), str(point), str(tmp_path)]
        with ProcessGroup(command, tmp_path / "output"):
            wait_for(lambda: os.path.ismount(point), f"the mount; see {tmp_path}")
            yield point
            subprocess.run(["umount", "--lazy", point], check=True)


@contextlib.contextmanager
def stalled(control):
    (control / "stall").touch()
    try:
        yield
    finally:
        (control / "stall").unlink()


@pytest.mark.parametrize("setup", GATEWAY)
@pytest.mark.parametrize("sendfile", ["On", "Off"])
@pytest.mark.parametrize("downloader", ["leaves", "reads"])
def test_local_files_are_served(mount, serve, tmp_path, setup, sendfile, downloader):
    config = f"Alias /remote {mount}\nEnableSendfile {sendfile}"
    server = gateway.start(serve, setup, modules=["alias"], config=config)
    kept = server.visit()
    client, head = gateway.begin_download(server, "/remote/file")
    time.sleep(0.3)
    with stalled(tmp_path):
        if downloader == "leaves":
            client.reset()

        def has_stalled():
            if downloader == "reads":
                client.absorb(0)
            return (tmp_path / "stalled").exists()

        wait_for(has_stalled, "the server to use the mount")
        assert kept.request().body == b"hello\n"
        gateway.visit(server)
    if downloader == "reads":
        assert client.read_body(head).count(0) == int(head.headers["content-length"])
