# SPDX-License-Identifier: Apache-2.0
"""An answer that comes before its upload has ended stalls no client."""

import hashlib

import pytest

from support import gateway
from support.gateway import Gate
from support.http2 import Error, Http2Client, curl, request_fields
from support.process import wait_for


def test_a_script_may_answer_before_it_reads_a_small_body(site):
    server = site()
    code = """
        header("Content-Length: 0");
        flush();
        await_gate($id);
        note(digest());
    """
    gateway.publish_script(server, "early.php", code)
    client = Http2Client(server)
    with Gate(server) as gate:
        fields = request_fields(f"/early.php?{gate.id}", "PUT", {"content-length": "4"})
        stream = client.open(fields, end=False)
        client.write(stream, b"form")
        assert client.bodies([stream]) == [b""]
        client.close()
    wait_for(lambda: gateway.runs(server)[gateway.digest(b"form")], "the body")


def test_an_upload_that_is_answered_early_is_stopped_only_later(site):
    config = "<Location /private>\nRequire all denied\n</Location>"
    server = site(config=config, logs=["AH01630"])
    gateway.publish_random(server, "big")
    upload = "--http2", "--data-binary", f"@{server.docroot}/big"
    statuses = {"/private": b"403", "/missing": b"404", "/index.html": b"200"}
    for path, status in statuses.items():
        result = curl(server, path, *upload, "-o/dev/null", "-w%{http_code}")
        assert (result.returncode, result.stdout) == (0, status)
    client = Http2Client(server)
    stream = client.finish(client.open(request_fields("/private", "POST"), end=False))
    client.until(lambda: stream.reset is not None)
    assert (stream.status, stream.is_whole, stream.reset) == (403, True, Error.NONE)


@pytest.mark.parametrize("expect", ["Expect:", "Expect: 100-continue"])
def test_a_script_may_answer_before_it_reads_a_large_body(site, expect):
    server = site()
    content = gateway.publish_random(server, "big")
    code = """
        header($id == 200 ? "Content-Length: 200000" : "X-A: 1", true, $id);
        echo str_repeat("x", 200000);
        flush();
        note(digest());
    """
    gateway.publish_script(server, "early.php", code)
    upload = "--http2", "-T", server.docroot / "big", "-m30", "-H", expect
    for status in (200, 422):
        result = curl(server, f"/early.php?{status}", *upload, "-w%{http_code}")
        assert (result.returncode, result.stdout) == (0, b"x" * 200000 + b"%d" % status)
    wait_for(lambda: gateway.runs(server)[gateway.digest(content)] == 2, "the bodies")


def test_curl_sends_its_upload_again_after_a_redirect_or_a_challenge(site):
    config = """
        Redirect 307 /moved /post.php?moved
        <Location /private.php>
            AuthType Digest
            AuthName site
            AuthUserFile ${DOCROOT}/users
            Require valid-user
        </Location>
    """
    modules = ["alias", "auth_digest", "authn_core", "authn_file", "authz_user"]
    server = site(config=config, modules=modules)
    secret = hashlib.md5(b"me:site:word").hexdigest()
    server.publish("users", f"me:site:{secret}\n")
    gateway.publish_script(server, "private.php", "echo digest();")
    expected = gateway.digest(gateway.publish_random(server, "big")).encode()
    upload = "--http2", "-T", server.docroot / "big", "-m30"
    assert curl(server, "/moved", *upload, "--location").stdout == expected
    assert (
        curl(server, "/private.php", *upload, "--digest", "-ume:word").stdout
        == expected
    )


def test_a_body_over_its_limit_does_not_cut_a_response_that_has_begun(site):
    config = (
        "LimitRequestBody 100000\n<Location /private>\nRequire all denied\n</Location>"
    )
    server = site(config=config, logs=["AH01588", "AH01630"])
    gateway.publish_random(server, "big")
    gateway.publish_script(server, "early.php", 'echo "do"; flush(); echo "ne";')
    upload = "--http2", "-T", server.docroot / "big", "-m30", "-w%{http_code}"
    assert curl(server, "/early.php", *upload).stdout == b"done200"
    assert curl(server, "/private", *upload).stdout.endswith(b"</html>\n413")


def test_an_early_answer_ends_with_its_upload_while_the_script_goes_on(site):
    server = site()
    gateway.publish_random(server, "big")
    code = 'header("Content-Length: 0"); flush(); digest(); await_gate($id);'
    gateway.publish_script(server, "early.php", code)
    upload = "--http2", "--upload-file", server.docroot / "big", "--max-time", "30"
    with Gate(server) as gate:
        assert curl(server, f"/early.php?{gate.id}", *upload).returncode == 0


def test_streams_that_answer_before_their_body_ends_get_the_whole_pool(site):
    server = site(workers=3)
    for client in [Http2Client(server) for _ in range(3)]:
        stream = client.open(request_fields("/echo", "POST"), end=False)
        client.write(stream, bytes(20_000), end=False)
        client.until(lambda stream=stream: stream.body)


def test_an_early_error_does_not_stop_an_upload_of_unknown_length(site):
    server = site()
    content = gateway.publish_random(server, "big")
    code = 'http_response_code(422); echo "no"; flush(); note(digest());'
    gateway.publish_script(server, "early.php", code)
    with (server.docroot / "big").open("rb") as file:
        result = curl(server, "/early.php", "-T-", "-m30", "-w%{http_code}", stdin=file)
    assert (result.returncode, result.stdout) == (0, b"no422")
    wait_for(lambda: gateway.runs(server)[gateway.digest(content)], "the body")


def test_a_sender_that_waits_for_an_early_error_gets_it(site):
    server = site()
    code = 'http_response_code(422); echo "no"; flush(); echo digest();'
    gateway.publish_script(server, "early.php", code)
    client = Http2Client(server)
    stream = client.open(request_fields("/early.php", "PUT"), end=False)
    client.write(stream, bytes(20_000), end=False)
    client.until(lambda: stream.body)
    assert (stream.status, stream.body) == (422, b"no")
    client.write(stream, b"more")
    digest = gateway.digest(bytes(20_000) + b"more").encode()
    client.finish(stream)
    assert (stream.is_whole, stream.body) == (True, b"no" + digest)


def test_an_early_answer_that_is_too_large_to_keep_back_still_ends(site):
    server = site()
    size = 20 << 20
    code = f'header("Content-Length: {size}"); echo str_repeat("x", {size}); flush();'
    gateway.publish_script(server, "early.php", code)
    client = Http2Client(server)
    fields = request_fields("/early.php", "PUT", {"content-length": "50000000"})
    stream = client.open(fields, end=False)
    client.write(stream, bytes(3_000_000), end=False)
    client.finish(stream)
    assert (stream.is_whole, len(stream.body)) == (True, size)
