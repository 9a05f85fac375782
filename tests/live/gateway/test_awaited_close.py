# SPDX-License-Identifier: Apache-2.0
"""A client that learns the end only from the close waits no longer than on stock."""

from support import gateway
from support.client import SAFARI, request_bytes


def test_a_response_that_is_shorter_than_its_length(site):
    server = site(keepalive_timeout=1)
    code = 'header("Content-Length: 9"); echo 1; flush();'
    gateway.publish_script(server, "short.php", code)
    client = server.connect()
    client.send(request_bytes("/short.php", SAFARI))
    client.read_head()
    assert client.read_to_end() == b"1"


def test_a_request_that_was_written_by_hand(site):
    client = site(keepalive_timeout=1).connect()
    client.send(b"GET /index.html HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert client.read_to_end().endswith(b"hello\n")
