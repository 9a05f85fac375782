# SPDX-License-Identifier: Apache-2.0
"""Requests that look like a quick file, and are not, beside a protected client."""

import contextlib
import time

import pytest

from support import neighbours
from support.client import CHROME, request_bytes
from support.setups import pinned
from support.sharing import PREFORK, crowd, holder, kept_safari

#: So long that no busy machine can be blamed for half of it.
SLOW_S = 8

SLOW_CHECK = f"""
function check(r)
    r.usleep({SLOW_S}000000)
    return apache2.DECLINED
end
"""


def assert_safari_does_not_wait(server, request, rehearsal=None):
    """While a browser in its child, which has only served files, sends request.

    Only the first try counts, as a child learns from it. A rehearsal is a
    request that is served beforehand, and quickly.
    """
    held = crowd(server, slow_reader=True)
    for _ in range(8 if rehearsal else 0):
        with server.new_client() as client:
            client.send(rehearsal)
            client.read_response()
    safari = kept_safari(server)
    browser = held[holder(server, safari.client)][0]
    with contextlib.suppress(ConnectionError):
        browser.visit().client.send(request)
    time.sleep(0.05)
    assert safari.visit().waits_s[-1] < SLOW_S / 2


def test_a_file_that_is_sent_at_a_limited_rate(serve, setup):
    config = """
        <Files limited.html>
            SetOutputFilter RATE_LIMIT
            SetEnv rate-limit 10
        </Files>
    """
    server = serve(setup, workers=4, modules=["env", "ratelimit"], config=config)
    server.publish("limited.html", bytes(SLOW_S * 10_000))
    assert_safari_does_not_wait(server, request_bytes("/limited.html"))


def test_a_file_whose_access_check_is_slow(serve, setup):
    """As with a directory service, or a costly password hash."""
    config = """
        <Files members.html>
            LuaHookAccessChecker ${DOCROOT}/check.lua check
        </Files>
    """
    server = serve(setup, workers=4, modules=["lua"], config=config)
    server.publish("check.lua", SLOW_CHECK)
    server.publish("members.html", "hello\n")
    assert_safari_does_not_wait(server, request_bytes("/members.html"))


def test_a_large_file_from_mod_cache(serve_scripts):
    """mod_cache answers before the handler hook."""
    server = serve_scripts(
        workers=4,
        modules=["cache", "cache_disk"],
        config="""
            CacheRoot ${DOCROOT}/run
            CacheEnable disk /huge.html
            CacheMaxFileSize 100000000
            CacheMinExpire 600
            CacheHeader On
        """,
    )
    # Before any shortage, so that no child learns from it.
    for expected in ("MISS", "HIT"):
        with server.new_client() as client:
            response = client.request("/huge.html")
        assert len(response.body) == neighbours.HUGE_BYTES
        assert response.headers["x-cache"].startswith(expected)
    assert_safari_does_not_wait(server, request_bytes("/huge.html"))


@pytest.mark.parametrize("path", ["/index.html", "/moved.html"])
def test_a_get_whose_body_is_late(serve, setup, path):
    """A redirect needs no handler, but httpd still reads the body."""
    config = """
        <Files moved.html>
            <If "-n req('Content-Length')">
                Redirect /index.html
            </If>
        </Files>
    """
    server = serve(setup, workers=4, modules=["alias"], config=config)
    server.publish("moved.html", "hello\n")
    request = request_bytes(path, {**CHROME, "Content-Length": "10"})
    assert_safari_does_not_wait(server, request, rehearsal=request_bytes(path))


def test_a_script_behind_a_file_s_name_runs_once(serve_scripts):
    config = "Alias /page.html ${DOCROOT}/wait.php"
    server = serve_scripts(workers=4, modules=["alias"], config=config)
    held = crowd(server)
    safari = kept_safari(server)
    browser = held[holder(server, safari.client)][0]

    def page(server, user, gate):
        assert user.request(f"/page.html?{gate.id}").body == b"done"

    with neighbours.running(page, server, browser) as gate:
        time.sleep(0.1)
        safari.visit()
    assert neighbours.runs(server) == {gate.id: 1}


@pytest.mark.parametrize(
    "fields",
    [
        {"Host": "off"},
        {"Host": "observe"},
        {"Host": "knee"},
        {"Authorization": "NTLM AAAA"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
    ids=lambda fields: next(iter(fields.values())),
)
@pytest.mark.parametrize("setup", PREFORK[:1])
def test_a_request_after_which_its_connection_would_keep_the_worker(
    serve, setup, fields
):
    hosts = {
        "localhost": "",
        "off": "AdaptiveKeepAlive Off",
        "observe": "AdaptiveKeepAlive Observe",
        "knee": f"AdaptiveKeepAlivePolicy {pinned('30s')}",
    }
    config = "".join(
        f"<VirtualHost *:${{PORT}}>\nServerName {name}\n{line}\n</VirtualHost>\n"
        for name, line in hosts.items()
    )
    server = serve(setup, workers=4, config=config)
    request = request_bytes(headers={**CHROME, **fields})
    assert_safari_does_not_wait(server, request, rehearsal=request)
