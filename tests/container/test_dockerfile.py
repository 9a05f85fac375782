# SPDX-License-Identifier: Apache-2.0
"""conf/Dockerfile's own steps, and what docs/containers.md says of the result."""

import contextlib
import json
import re

import pytest

from support.client import CHROME, Client
from support.installed import VERSION, run

STATUS = "/adaptive-keepalive-status"
WORKERS = 8
GATEWAY, CONTAINER = "172.17.0.1", "172.17.0.2"


@pytest.fixture
def start(stages, link):
    """The image, on a link that has Docker's addresses beside its public ones."""
    run(*link.client_prefix, "ip", "address", "add", f"{GATEWAY}/16", "dev", "client")
    run(*link.server_prefix, "ip", "address", "add", f"{CONTAINER}/16", "dev", "server")

    @contextlib.contextmanager
    def start(*directives):
        small = (f"MaxRequestWorkers {WORKERS}", "KeepAliveTimeout 60")
        options = [word for line in (*small, *directives) for word in ("-c", line)]
        command = ("apache2-foreground", *options)
        with stages[""].start(link.server_prefix, *command) as container:
            yield container
        trouble = r"adaptive_keepalive:(?:err|crit).*|.*exit signal.*"
        assert re.findall(trouble, container.output.read_text()) == []

    return start


def overfill(link, address):
    """Browsers that stay, and more of them than a stock server would answer."""
    with link.as_client(), contextlib.ExitStack() as stack:
        for _ in range(2 * WORKERS):
            browser = stack.enter_context(Client((address, 80)))
            assert browser.request("/hello-world/").body == b"a post"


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


def test_browsers_share_children(start, link):
    with start() as container:
        overfill(link, link.server_address)
        state = status(container)
    assert (state["version"], state["protected_total"]) == (VERSION, 0)
    assert state["shared_total"] > 0


def test_browsers_that_come_from_the_gateway_are_protected(start, link):
    with start() as container:
        overfill(link, CONTAINER)
        assert status(container)["protected_total"] == 2 * WORKERS


def test_protect_none_makes_them_browsers_again(start, link):
    with start("AdaptiveKeepAliveProtect none") as container:
        overfill(link, CONTAINER)
        state = status(container)
    assert state["protected_total"] == 0
    assert state["shared_total"] > 0


def test_the_status_page_is_read_from_inside_only(start, link):
    with start() as container:
        page = container.execute("curl", "-fsS", f"http://127.0.0.1{STATUS}?json")
        assert json.loads(page)["workers"] == WORKERS
        for claim in ({}, {"X-Forwarded-For": "127.0.0.1"}):
            with link.as_client(), Client((CONTAINER, 80)) as outsider:
                assert outsider.request(STATUS, {**CHROME, **claim}).status == 403
