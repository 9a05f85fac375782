# SPDX-License-Identifier: Apache-2.0
"""conf/Dockerfile's own steps, and what docs/containers.md says of the result."""

import contextlib
import json
import re
import shutil

import pytest

from support.client import CHROME, Client
from support.installed import VERSION, run
from support.process import wait_for

STATUS = "/adaptive-keepalive-status"
WORKERS = 8
BRIDGE, CONTAINER = "172.17.0.1", "172.17.0.2"


@pytest.fixture
def start(stages, link):
    """The image, on a link that has Docker's addresses beside its public ones."""
    run(*link.client_prefix, "ip", "address", "add", f"{BRIDGE}/16", "dev", "client")
    run(*link.server_prefix, "ip", "address", "add", f"{CONTAINER}/16", "dev", "server")

    @contextlib.contextmanager
    def start(image=stages[""], config=()):
        small = (f"MaxRequestWorkers {WORKERS}", "KeepAliveTimeout 60")
        options = [word for line in (*small, *config) for word in ("-c", line)]
        command = ("apache2-foreground", *options)
        with image.start(link.server_prefix, *command) as container:
            yield container
        trouble = r"adaptive_keepalive:(?:err|crit).*|.*exit signal.*"
        assert re.findall(trouble, container.output.read_text()) == []

    return start


def status(container):
    return json.loads(container.execute("akactl", "status", "--json"))


def test_the_image_gains_the_product_and_nothing_else(base, stages):
    def names(image):
        return set(
            run("find", image.root, "!", "-type", "d", "-printf", "/%P\n").split()
        )

    assert {
        name for name in names(stages[""]) - names(base) if "/tmp/" not in name
    } == {
        "/etc/apache2/mods-available/adaptive_keepalive.conf",
        "/etc/apache2/mods-available/adaptive_keepalive.load",
        "/etc/apache2/mods-enabled/adaptive_keepalive.conf",
        "/etc/apache2/mods-enabled/adaptive_keepalive.load",
        "/usr/lib/apache2/modules/mod_adaptive_keepalive.so",
        "/usr/local/bin/akactl",
        "/usr/local/share/man/man1/akactl.1",
        "/var/lib/apache2/module/enabled_by_admin/adaptive_keepalive",
    }


@pytest.mark.parametrize("source", ["public", "private"])
def test_more_visitors_than_workers_keep_their_connections(start, link, source):
    address = CONTAINER if source == "private" else link.server_address
    with start() as container, contextlib.ExitStack() as stack:
        with link.as_client():
            visitors = [
                stack.enter_context(Client((address, 80))) for _ in range(2 * WORKERS)
            ]
        for visitor in visitors * 2:
            assert visitor.request("/hello-world/").body == b"a post"
        wait_for(
            lambda: status(container)["connections_held"] == len(visitors), "the count"
        )
        assert status(container)["version"] == VERSION


def test_with_tls_one_line_gives_php_over_http2(start, stages, tmp_path):
    image = stages[""].copy_to(tmp_path / "image")
    image.add_https()
    with start(image, ["Protocols h2 http/1.1"]) as container:
        assert container.get_https("/hello-world/") == ("a post", "2")
    shutil.rmtree(image.root)


def test_the_status_page_is_read_from_inside_only(start, link):
    with start() as container:
        page = container.execute("curl", "-fsS", f"http://127.0.0.1{STATUS}?json")
        assert json.loads(page)["workers"] == WORKERS
        for claim in ({}, {"X-Forwarded-For": "127.0.0.1"}):
            with link.as_client(), Client((CONTAINER, 80)) as outsider:
                assert outsider.request(STATUS, {**CHROME, **claim}).status == 403
