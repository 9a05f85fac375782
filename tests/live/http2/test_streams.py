# SPDX-License-Identifier: Apache-2.0
"""Streams are independent, slow ones hold no worker, and closing loses none."""

import itertools
import os
import signal
import subprocess

import pytest

from support import gateway, real_clients
from support.gateway import Gate
from support.http2 import BROWSER, WINDOW_MAX, Error, Http2Client, curl, request_fields
from support.process import find_program, wait_for


def begin_upload(client, form, body):
    fields = request_fields(f"/post.php?{form}", "POST", {"content-length": "2"})
    stream = client.open(fields, end=False)
    client.write(stream, body, end=False)
    return stream


def await_runs(server, gate, count):
    wait_for(lambda: gateway.runs(server)[gate.id] == count, "the scripts to begin")


def test_slow_scripts_hold_up_no_other_stream(site):
    server = site(workers=16)
    client = Http2Client(server)
    with Gate(server) as gate:
        slow = [client.ask(f"/wait.php?{gate.id}") for _ in range(10)]
        await_runs(server, gate, 10)
        assert client.get("/index.html") == b"hello\n"
    assert set(client.bodies(slow)) == {b"done"}


def test_slow_uploads_hold_no_worker(site):
    server = site(workers=2)
    client = Http2Client(server)
    uploads = [begin_upload(client, gateway.new_id(), b"a") for _ in range(20)]
    assert client.get("/nap.php?0") == b"done"
    assert not gateway.runs(server)
    for stream in uploads:
        client.write(stream, b"b")
    assert set(client.bodies(uploads)) == {gateway.digest(b"ab").encode()}


@pytest.mark.parametrize(
    ("path", "size"),
    [("/big", gateway.DOWNLOAD_BYTES), ("/generate.php?big", gateway.BUFFERED_BYTES)],
    ids=["file", "script"],
)
def test_unread_downloads_hold_up_no_stream_and_no_worker(site, path, size):
    server = site(workers=2)
    content = gateway.publish_random(server, "big", size)
    client = Http2Client(server, window=1000)
    downloads = [client.ask(path) for _ in range(5)]
    client.until(lambda: all(stream.body for stream in downloads))
    assert client.get("/nap.php?0") == b"done"
    gateway.visit(server)
    for stream in downloads:
        client.grant(stream, size)
    assert client.bodies(downloads) == [content] * 5


def test_large_uploads_and_outputs_pass_at_once(site):
    server = site()
    content = gateway.publish_random(server, "big", 5_000_000)
    client = Http2Client(server)
    streams = [client.ask("/generate.php?big"), client.post("/post.php?a", content)]
    assert client.bodies(streams) == [content, gateway.digest(content).encode()]


def test_head_gets_no_body_from_a_script(site):
    client = Http2Client(site())
    assert client.bodies([client.open(request_fields("/env.php", "HEAD"))]) == [b""]


def test_a_script_may_work_on_after_all_that_it_announced(site):
    server = site()
    code = """
        header("Content-Length: 4");
        echo "done";
        flush();
        await_gate($id);
        note($id);
    """
    gateway.publish_script(server, "early.php", code)
    client = Http2Client(server)
    with Gate(server) as gate:
        assert client.get(f"/early.php?{gate.id}") == b"done"
    await_runs(server, gate, 1)


def test_a_script_gets_all_that_its_client_sent_before_it_left(site):
    server = site()
    code = """
        ignore_user_abort(true);
        echo "thanks";
        flush();
        await_gate($id);
        note(digest());
    """
    gateway.publish_script(server, "thanks.php", code)
    # More than a child is given at first, and less than the stream's window.
    body = bytes(75_000)
    client = Http2Client(server)
    with Gate(server) as gate:
        length = {"content-length": str(len(body))}
        fields = request_fields(f"/thanks.php?{gate.id}", "PUT", length)
        stream = client.open(fields, end=False)
        client.write(stream, body)
        client.until(lambda: stream.body)
        client.cancel(stream)
        client.ping()
    wait_for(lambda: gateway.runs(server)[gateway.digest(body)], "the whole body")


def test_a_form_still_runs_if_its_client_closes_while_it_waits(site):
    server = site(workers=1)
    client = Http2Client(server)
    with Gate(server) as gate:
        client.ask(f"/wait.php?{gate.id}")
        await_runs(server, gate, 1)
        client.cancel(client.post("/post.php?cancelled", b"a"))
        client.post("/post.php?beacon", b"a")
        client.ping()
        client.close()
    wait_for(lambda: gateway.runs(server)["beacon"], "the form to run")
    assert not gateway.runs(server)["cancelled"]


def test_a_body_of_unknown_length_may_be_empty(site):
    client = Http2Client(site())
    stream = client.open(request_fields("/post.php", "POST"), end=False)
    client.write(stream, b"")
    assert client.bodies([stream]) == [gateway.digest(b"").encode()]


def test_sloppy_scripts_work_as_they_do_over_http1(site):
    server = site()
    headers = ["Content-Length: 4", "Transfer-Encoding: identity", "TE: gzip"]
    client = Http2Client(server)
    for header in [*headers, "X-Long: " + "a" * 100_000]:
        code = f'header("{header}"); echo "do"; flush(); echo "ne\\n";'
        gateway.publish_script(server, "sloppy.php", code)
        stream = client.ask("/sloppy.php")
        assert client.bodies([stream]) == [b"done" if "Length" in header else b"done\n"]
        assert not {"te", "transfer-encoding"} & set(dict(stream.headers))


def publish_chunks(server, code):
    code = f'header("Transfer-Encoding: chunked"); {code}'
    gateway.publish_script(server, "chunks.php", code)


def test_chunks_that_a_script_frames_are_decoded_as_over_http1(site):
    server = site()
    content = gateway.publish_random(server, "file", 200_000)
    scripts = {
        r'echo "2\r\ndo\r\n2;a=b\r\nne\r\n0\r\n\r\n";': b"done",
        r"""foreach (str_split("A\r\n0\r\n\r\nabcde\r\n0\r\n\r\n") as $byte) {
            echo $byte;
            flush();
        }""": b"0\r\n\r\nabcde",
        r'echo "30d40\r\n"; readfile("file"); echo "\r\n0\r\n\r\n";': content,
        # These two are errors: no last chunk, and no chunks at all.
        r'header("Connection: close"); echo "2\r\ndo\r\n";': None,
        r'echo "text\n";': None,
    }
    for code, body in scripts.items():
        publish_chunks(server, code)
        for version in ("--http1.1", "--http2"):
            result = curl(server, "/chunks.php", version)
            assert (None if result.returncode else result.stdout) == body, code
        assert curl(server, "/chunks.php", "--http2", "--head").returncode == 0


def test_a_script_s_last_chunk_ends_its_response(site):
    server = site()
    code = r'echo "2\r\ndo\r\n0\r\nX-Sum: 1\r\n\r\n"; flush(); await_gate($id);'
    publish_chunks(server, code)
    client = Http2Client(server)
    with Gate(server) as gate:
        stream = client.ask(f"/chunks.php?{gate.id}")
        assert client.bodies([stream]) == [b"do"]
    assert stream.trailers == [("x-sum", "1")]


def test_flushed_output_comes_while_the_script_runs(site):
    server = site()
    code = 'echo "first"; flush(); await_gate($id); echo "last";'
    gateway.publish_script(server, "flush.php", code)
    client = Http2Client(server)
    with Gate(server) as gate:
        stream = client.ask(f"/flush.php?{gate.id}")
        client.until(lambda: stream.body == b"first")
    assert client.bodies([stream]) == [b"firstlast"]


@pytest.mark.parametrize("signal_by", ["field", "weight"])
def test_a_style_sheet_does_not_wait_behind_images(site, signal_by):
    # With one worker, no child waits for its download before it logs.
    server = site(workers=1)
    gateway.publish_random(server, "file", 200_000)
    client = Http2Client(server, window=0)

    def ask(field, weight):
        if signal_by == "field":
            return client.ask("/file", {"priority": field})
        return client.ask("/file", weight=weight)

    streams = [*(ask("u=5, i", 22) for _ in range(3)), ask("u=0", 256)]
    client.until(lambda: all(stream.status for stream in streams))
    wait_for(lambda: len(gateway.entries(server)) == 4, "the responses to be ready")
    client.set_window(WINDOW_MAX)
    client.bodies(streams)
    turns = [stream for stream, _ in itertools.groupby(client.data_order)]
    assert turns[:7] == [7, 1, 3, 5, 1, 3, 5]


def test_a_reset_tells_the_script_and_spares_the_other_streams(site):
    server = site()
    code = """
        ignore_user_abort(true);
        while (!connection_aborted()) { echo "tick"; flush(); usleep(10000); }
        note("left");
    """
    gateway.publish_script(server, "ticks.php", code)
    client = Http2Client(server)
    stream = client.ask("/ticks.php")
    client.until(lambda: stream.body)
    client.cancel(stream)
    wait_for(lambda: gateway.runs(server)["left"], "the script to end")
    assert client.get("/index.html") == b"hello\n"


def test_a_body_that_is_not_of_its_length_is_not_run(site):
    server = site()
    client = Http2Client(server)
    for body in (b"", b"bc"):
        stream = begin_upload(client, "wrong", b"a")
        client.write(stream, body)
        assert client.finish(stream).reset == Error.PROTOCOL
    assert client.get("/nap.php?0") == b"done"
    assert not gateway.runs(server)


def test_a_crash_resets_its_own_stream_alone(site):
    server = site(logs=["exit signal"])
    client = Http2Client(server)
    with Gate(server) as gate:
        stream = client.ask(f"/wait.php?{gate.id}")
        await_runs(server, gate, 1)
        pid = (server.docroot / "run" / f"{gate.id}.pid").read_text()
        os.kill(int(pid), signal.SIGKILL)
        assert client.finish(stream).reset == Error.INTERNAL
    assert client.get("/index.html") == b"hello\n"


def test_a_response_that_an_http2_backend_cuts_short_is_reset(site):
    """mod_proxy_http2 reports that with an error of 400, and then ends as usual."""
    config = (
        "SSLProxyEngine on\nSSLProxyCheckPeerName off\n"
        "ProxyPass /far/ h2://${ADDRESS}:${TLS_PORT}/"
    )
    modules = ["proxy", "http2", "proxy_http2"]
    server = site(config=config, modules=modules, logs=["exit signal", "AH10034"])
    code = 'echo getmypid(), "\\n"; flush(); await_gate($id);'
    gateway.publish_script(server, "flush.php", code)
    client = Http2Client(server)
    with Gate(server) as gate:
        stream = client.ask(f"/far/flush.php?{gate.id}")
        client.until(lambda: stream.body.endswith(b"\n"))
        os.kill(int(stream.body), signal.SIGKILL)
        assert client.finish(stream).reset == Error.INTERNAL


def test_a_gallery_on_one_lock_does_not_make_the_pool_fork_wildly(site):
    server = site(workers=150, on_demand=True)
    code = """
        $lock = fopen("run/lock", "c");
        flock($lock, LOCK_EX);
        usleep(10000);
        echo getmypid();
    """
    gateway.publish_script(server, "thumbnail.php", code)
    client = Http2Client(server)
    children = set()
    for _ in range(2):
        streams = [client.ask(f"/thumbnail.php?{n}") for n in range(100)]
        children.update(client.bodies(streams))
    assert len(children | {b"%d" % pid for pid in server.children()}) <= 24


def test_an_idle_connection_is_closed_in_two_steps(site):
    server = site(keepalive_timeout="300ms", config="AdaptiveKeepAliveMax 300ms")
    client = Http2Client(server)
    client.answers_pings = False
    client.get("/index.html")
    client.until(lambda: client.goaways)
    # This request has crossed the first GOAWAY.
    assert client.get("/nap.php?0") == b"done"
    client.read_to_end()
    assert client.goaways == [(WINDOW_MAX, Error.NONE), (3, Error.NONE)]
    assert client.client.saw_close_notify


def test_a_restart_lets_every_stream_finish(site):
    server = site(workers=4)
    content = gateway.publish_random(server, "big")
    client, idle = Http2Client(server, window=1000), Http2Client(server)
    idle.bodies([idle.ask("/index.html", BROWSER)])
    download, upload = client.ask("/big", BROWSER), begin_upload(client, "form", b"a")
    client.until(lambda: download.body)
    with Gate(server) as gate:
        scripts = [client.ask(f"/wait.php?{gate.id}") for _ in range(8)]
        wait_for(lambda: gateway.runs(server)[gate.id], "a script to begin")
        server.graceful()
        client.until(lambda: len(client.goaways) == 2)
    client.write(upload, b"b")
    client.grant(download, len(content))
    expected = [content, gateway.digest(b"ab").encode(), *[b"done"] * 8]
    assert client.bodies([download, upload, *scripts]) == expected
    assert gateway.runs(server) == {"form": 1, gate.id: 8}
    for each in (client, idle):
        each.read_to_end()
        assert each.goaways[-1] == (max(each.streams), Error.NONE)
    assert Http2Client(server).get("/index.html") == b"hello\n"


def test_java_loses_no_open_request_in_restarts_or_a_stop(site, tmp_path):
    program = real_clients.java_net_http(tmp_path, "JdkHttp2Client")
    server = site(workers=8, keepalive_timeout=60)
    command = program([server.certificate, server.url("", tls=True)])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as java:
        for step in ("restart", "restart", "stop"):
            with Gate(server) as gate:
                print(f"/wait.php?{gate.id}", file=java.stdin, flush=True)
                await_runs(server, gate, 1)
                browser = Http2Client(server)
                browser.bodies([browser.ask("/index.html", BROWSER)])
                if step == "restart":
                    server.graceful()
                else:
                    os.kill(server.pid, signal.SIGWINCH)
                browser.read_to_end()
                browser.close()
            assert java.stdout.readline() == "HTTP_2 done\n"


def test_a_library_is_served_while_a_stop_waits_for_its_request(site):
    server = site(keepalive_timeout=60)
    client, browser = Http2Client(server), Http2Client(server)
    browser.bodies([browser.ask("/index.html", BROWSER)])
    with Gate(server) as gate:
        first = client.ask(f"/wait.php?{gate.id}")
        await_runs(server, gate, 1)
        os.kill(server.pid, signal.SIGWINCH)
        browser.read_to_end()
        browser.close()
        assert client.get("/index.html") == b"hello\n"
        assert not client.goaways
    assert client.bodies([first]) == [b"done"]


@pytest.mark.parametrize("agent", ["Go-http-client/2.0", "Java-http-client/17"])
def test_a_busy_library_does_not_keep_a_stopping_server_running(site, agent):
    server = site(keepalive_timeout=60)
    client = Http2Client(server)
    client.get("/index.html")
    os.kill(server.pid, signal.SIGWINCH)

    def is_sent_away():
        try:
            stream = client.ask("/index.html", {"user-agent": agent})
            client.until(lambda: stream.is_over or client.goaways)
        except ConnectionError:
            # After a long stall it has closed, and its GOAWAY is still to be read.
            client.read_to_end()
            assert client.goaways
        return client.goaways

    wait_for(is_sent_away, "a GOAWAY")


def test_curl_and_nghttp_post_and_fetch(site):
    server = site()
    content = gateway.publish_random(server, "big")
    form, file = (server.url(path, tls=True) for path in ("/post.php?a", "/big"))
    curl = [find_program("curl"), "-sS", "--cacert", server.certificate, "--http2"]
    curl += ["--write-out", "%{http_version}"]
    nghttp = [find_program("nghttp"), "--no-verify-peer"]

    def run(*command):
        return subprocess.check_output(command, input=content, timeout=60)

    digest = gateway.digest(content).encode()
    assert run(*curl, "--upload-file", "-", form) == digest + b"2"
    assert run(*curl, file) == content + b"2"
    assert run(*nghttp, "--data", server.docroot / "big", form) == digest
    assert run(*nghttp, "--window-bits=12", file) == content
