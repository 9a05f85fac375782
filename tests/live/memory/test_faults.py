# SPDX-License-Identifier: Apache-2.0
"""The budget, where it cannot measure or its state is damaged."""

import os
import random

import pytest

from support.php_pages import fetch, most_at_once, surge
from support.process import wait_for

#: The magic number, the layout and the shape, which a running server never rereads.
PREAMBLE_BYTES = 32


@pytest.mark.parametrize("filler", ["random", "ones", "zeroes"])
def test_it_recovers_from_nonsense_in_the_state(serve_php, filler):
    server = serve_php("300M", workers=12, logs=["AKA0041"])
    surge(server, 12, mb=40)
    with os.scandir(f"/proc/{server.pid}/fd") as descriptors:
        (path,) = (fd.path for fd in descriptors if "aka-state" in os.readlink(fd))
    size = os.stat(path).st_size - PREAMBLE_BYTES
    nonsense = {
        "random": random.Random(1).randbytes(size),
        "ones": b"\xff" * size,
        "zeroes": bytes(size),
    }
    with open(path, "r+b") as state:
        state.seek(PREAMBLE_BYTES)
        state.write(nonsense[filler])
    assert fetch(server, "/index.html") == b"hello\n"

    def is_back():
        return all(4 <= most_at_once(surge(server, 12, mb=40)) <= 7 for _ in range(3))

    wait_for(is_back, "the budget to hold again", 90)
