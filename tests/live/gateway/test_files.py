# SPDX-License-Identifier: Apache-2.0
"""Files that the gateway sends have the right bytes, pace and log line."""

import email
import gzip
import os
import re
import signal
import time

import pytest

from support import gateway
from support.client import SAFARI, request_bytes
from support.gateway import (
    DOWNLOAD_BYTES,
    begin_download,
    digest,
    entry,
    publish_random,
    visit,
)
from support.process import descriptors, wait_for

every_way = pytest.mark.parametrize(
    "way",
    ["EnableSendfile On", "EnableMMAP On", "EnableMMAP Off"],
    ids=["sendfile", "mmap", "read"],
)


def download(server, path, **headers):
    """The only worker serves somebody else before the body is read."""
    client, response = begin_download(server, path, {**SAFARI, **headers})
    visit(server)
    response.body = client.read_body(response)
    assert client.request().body == b"hello\n"
    return response


@every_way
def test_files_of_every_size(site, way):
    server = site(workers=1, config=way)
    for size in (0, 1, 255, 8000, 65_535, 65_536, 65_537, 524_289, 5_000_001):
        content = publish_random(server, f"file{size}", size)
        assert digest(download(server, f"/file{size}").body) == digest(content), size


@every_way
def test_ranges(site, way):
    server = site(workers=1, config=way)
    content = publish_random(server, "file")
    one = download(server, "/file", Range="bytes=12345-1900000")
    assert (one.status, digest(one.body)) == (206, digest(content[12345:1900001]))

    spans = [(0, 9), (100, 700_000), (800_000, 800_000), (900_000, 1_999_999)]
    ranges = ",".join(f"{first}-{last}" for first, last in spans)
    client, many = begin_download(server, "/file", {"Range": f"bytes={ranges}"})
    kind = f"Content-Type: {many.headers['content-type']}\r\n\r\n"
    message = email.message_from_bytes(kind.encode() + client.read_body(many))
    parts = [part.get_payload(decode=True) for part in message.get_payload()]
    assert list(map(digest, parts)) == [digest(content[a : b + 1]) for a, b in spans]


def test_a_range_beyond_four_gigabytes(site):
    server = site(workers=1, config="EnableSendfile On")
    content = publish_random(server, "file")
    with (server.docroot / "file").open("r+b") as file:
        file.seek(5 << 30)
        file.write(content)
    response = download(server, "/file", Range=f"bytes={5 << 30}-")
    assert digest(response.body) == digest(content)


def test_conditional_requests(site):
    server = site(workers=1)
    content = publish_random(server, "file")
    os.utime(server.docroot / "file", (1e9, 1e9))
    tag = download(server, "/file").headers["etag"]
    client, response = begin_download(server, "/file", {"If-None-Match": tag})
    assert (response.status, client.request().body) == (304, b"hello\n")
    for condition, expected in [(tag, content[5:]), ('"stale"', content)]:
        response = download(
            server, "/file", Range="bytes=5-", **{"If-Range": condition}
        )
        assert digest(response.body) == digest(expected)


def test_pipelined_downloads_keep_their_order(site):
    server = site(config="EnableSendfile On")
    sizes = [900_000, 10, 70_000, 2_000_000, 300_000]
    files = {f"file{n}": publish_random(server, f"file{n}", n) for n in sizes}
    paths = [path for name in files for path in (f"/{name}", f"/generate.php?{name}")]
    client = server.connect(slow_reader=True)
    client.send(b"".join(map(request_bytes, paths)))
    time.sleep(0.3)
    for content in files.values():
        for _ in range(2):
            assert digest(client.read_response().body) == digest(content)


def test_x_sendfile_of_a_file_that_the_script_cannot_change(site):
    config = "XSendFile On\nXSendFilePath ${DOCROOT}"
    server = site(workers=1, modules=["xsendfile"], config=config)
    content = publish_random(server, "file")
    (server.docroot / "file").chmod(0o444)
    gateway.publish_script(
        server, "send.php", 'header("X-Sendfile: " . realpath($id));'
    )
    assert digest(download(server, "/send.php?file").body) == digest(content)
    part = download(server, "/send.php?file", Range="bytes=1000-")
    assert digest(part.body) == digest(content[1000:])


def test_files_among_generated_text(site):
    config = "Options +Includes\nAddOutputFilter INCLUDES .shtml"
    server = site(modules=["include"], config=config)
    content = publish_random(server, "file", 300_000)
    server.publish("page.shtml", 'text<!--#include virtual="/file" -->' * 5)
    body = download(server, "/page.shtml").body
    assert digest(body) == digest((b"text" + content) * 5)


def test_a_file_that_httpd_keeps_open_serves_many_at_once(site):
    """All of mod_file_cache's descriptors for it share one offset."""
    first = site(workers=1)
    content = publish_random(first, "file")
    visit(first)
    config = "EnableSendfile On\nCacheFile ${DOCROOT}/file"
    server = site(modules=["file_cache"], config=config, document_root=first.docroot)
    clients = [begin_download(server, "/file")[0] for _ in range(3)]
    for at in range(0, DOWNLOAD_BYTES, 200_000):
        for client in clients:
            assert digest(client.read(200_000)) == digest(content[at : at + 200_000])


def test_compression(site):
    server = site(modules=["deflate"], config="SetOutputFilter DEFLATE")
    content = publish_random(server, "file")
    response = download(server, "/file", **{"Accept-Encoding": "gzip"})
    assert digest(gzip.decompress(response.body)) == digest(content)


def test_mod_ratelimit_keeps_its_pace(site):
    config = "SetOutputFilter RATE_LIMIT\nSetEnv rate-limit 500"
    server = site(modules=["env", "ratelimit"], config=config)
    content = publish_random(server, "file", 1_100_000)
    client = server.connect()
    assert digest(client.request("/file").body) == digest(content)
    assert client.since_send_s() > 1.9


@every_way
def test_a_file_that_is_replaced_is_sent_as_it_was(site, way):
    server = site(workers=1, config=way)
    content = publish_random(server, "file")
    client, head = begin_download(server, "/file")
    other = publish_random(server, "other")
    (server.docroot / "other").replace(server.docroot / "file")
    assert digest(download(server, "/file").body) == digest(other)
    assert digest(client.read_body(head)) == digest(content)


@every_way
def test_a_file_that_is_truncated_harms_only_its_download(site, way):
    server = site(workers=1, config=way)
    content, other = publish_random(server, "file"), publish_random(server, "other")
    harmed, _ = begin_download(server, "/file")
    spared, head = begin_download(server, "/other")
    visit(server)
    gateways = server.gateways()
    os.truncate(server.docroot / "file", 1_200_000)
    received = harmed.read_to_end()
    assert len(received) <= 1_200_000
    assert content.startswith(received)
    assert digest(spared.read_body(head)) == digest(other)
    assert server.gateways() == gateways


SHORTENING_HOOK = """
function shorten(r)
    local rest = io.open(r.filename, "rb"):read(99990)
    local file = io.open(r.filename, "wb")
    file:write(rest)
    file:close()
    return apache2.DECLINED
end
"""


@every_way
def test_a_file_that_loses_its_end_before_it_is_sent_arrives_short(site, way):
    hook = "LuaHookFixups ${DOCROOT}/hook.lua shorten"
    config = f"{way}\nSendBufferSize 200000\n<Files file>\n{hook}\n</Files>"
    server = site(workers=1, modules=["lua"], config=config)
    server.publish("hook.lua", SHORTENING_HOOK)
    content = publish_random(server, "file", 100_000)
    (server.docroot / "file").chmod(0o666)
    client = server.connect()
    client.send(request_bytes("/file"))
    head, _, body = client.read_to_end().partition(b"\r\n\r\n")
    assert b"Content-Length: 100000" in head
    assert len(body) < len(content)
    assert content.startswith(body[:99_990])


@every_way
def test_with_workers_to_spare_the_log_has_the_bytes_really_sent(site, way):
    server = site(workers=8, config=way)
    content = publish_random(server, "file")
    whole, head = begin_download(server, "/file?whole")
    time.sleep(0.3)
    assert digest(whole.read_body(head)) == digest(content)
    line = entry(server, "/file?whole")
    assert (line.let_go, line.aborted) == (False, False)
    assert DOWNLOAD_BYTES < line.bytes_sent < 1.02 * DOWNLOAD_BYTES

    abandoned, _ = begin_download(server, "/file?abandoned")
    abandoned.read(500_000)
    abandoned.reset()
    line = entry(server, "/file?abandoned")
    assert (line.let_go, line.aborted) == (False, True)
    assert 500_000 < line.bytes_sent < 900_000


def test_a_worker_that_is_wanted_is_let_go_and_the_log_says_so(site):
    server = site(workers=1)
    content = publish_random(server, "file")
    client, head = begin_download(server, "/file")
    visit(server)
    assert entry(server, "/file").let_go
    assert not entry(server, "/index.html").let_go
    assert digest(client.read_body(head)) == digest(content)
    visit(server)
    assert entry(server, "/file").status == 200


def test_downloads_leave_no_descriptor_behind(site):
    server = site(workers=2)
    publish_random(server, "file")
    downloads = [begin_download(server, "/file") for _ in range(9)]
    for client, head in downloads[:3]:
        client.read_body(head)
    for client, _ in downloads[3:6]:
        client.reset()
    for client, _ in downloads[6:]:
        client.close()

    def open_files():
        pids = server.gateways() + server.children()
        return [name for pid in pids for name in descriptors(pid).values()]

    wait_for(lambda: str(server.docroot / "file") not in open_files(), "it to close")


def short_downloads(server):
    pattern = rf"AKA0058: .* after (\d+) of {DOWNLOAD_BYTES} bytes: 127.0.0.1 GET (\S+)"
    return wait_for(lambda: re.findall(pattern, server.error_log()), "AKA0058")


def test_a_download_that_was_let_go_and_ends_short_has_its_true_size_logged(site):
    server = site(workers=1)
    publish_random(server, "file")
    whole, head = begin_download(server, "/file?whole")
    short, _ = begin_download(server, "/file?short")
    visit(server)
    whole.read_body(head)
    short.read(500_000)
    short.reset()
    [(size, target)] = short_downloads(server)
    assert target == "/file?short"
    assert 500_000 <= int(size) < 900_000


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_true_size_is_logged_at_a_stop_or_a_hard_restart(site, number):
    server = site(workers=1)
    publish_random(server, "file")
    client, _ = begin_download(server, "/file?cut")
    visit(server)
    server.await_rest()
    os.kill(server.pid, number)
    [(size, target)] = short_downloads(server)
    assert target == "/file?cut"
    assert len(client.read_to_end()) <= int(size) < 400_000


def test_the_true_size_reaches_a_piped_error_log_after_a_restart(site):
    server = site(workers=2)
    server.config += f'\nErrorLog "|$exec cat >> {server.error_log_path}"'
    server.graceful()
    publish_random(server, "file")
    client, _ = begin_download(server, "/file?short")
    server.graceful()
    entry(server, "/file?short")
    client.reset()
    [(_, target)] = short_downloads(server)
    assert target == "/file?short"
