# SPDX-License-Identifier: Apache-2.0
"""Requests for a backend with few workers wait in the gateway, and in its order."""

import contextlib
import socket
import tempfile
import threading
import time
from pathlib import Path

import pytest

from support.process import wait_for
from support.work import assert_answered

WORKERS = 2
FLOOD = 40


@contextlib.contextmanager
def few_workers(family, address):
    """As in php-fpm, each worker accepts a connection only when it is free."""
    paths = []

    def work():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    paths.append(connection.recv(65536).split()[1].decode())
                    time.sleep(0.1)
                    connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(address, family=family, backlog=200) as listener:
        for _ in range(WORKERS):
            threading.Thread(target=work, daemon=True).start()
        yield listener.getsockname(), paths
        listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture(params=["tcp", "unix"])
def backend(request):
    if request.param == "tcp":
        with few_workers(socket.AF_INET, ("127.0.0.1", 0)) as (address, paths):
            yield f"http://127.0.0.1:{address[1]}/", paths
        return
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "socket")
        with few_workers(socket.AF_UNIX, str(path)) as (_, paths):
            path.parent.chmod(0o755)
            path.chmod(0o777)
            yield f"unix:{path}|http://localhost/", paths


def test_staff_pass_a_flood_that_a_backend_cannot_keep_up_with(start, backend):
    url, paths = backend
    config = f'ProxyPass /app/ "{url}"'
    site = start(workers=FLOOD + 8, modules=["proxy", "proxy_http"], config=config)
    with site.crowd(FLOOD, "/app/?s=*", {}):
        wait_for(
            lambda: len(paths) > FLOOD + 10, "the first of the flood to be through"
        )
        wait_for(
            lambda: site.server.state()["gateway"]["queued"] >= FLOOD - 4 * WORKERS,
            "the flood to wait in the gateway",
        )
        before = len(paths)
        assert_answered([site.send("/app/admin")])
    assert paths.index("/admin") - before < FLOOD / 2
