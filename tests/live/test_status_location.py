# SPDX-License-Identifier: Apache-2.0
"""Who gets the status page from conf/adaptive_keepalive.conf as it is shipped."""

import base64
import hashlib
import json
import subprocess

import pytest

from live.operator.tools import SHIPPED_CONFIG, STATUS, STATUS_MODULES
from support import front_proxies
from support.client import SCRIPT, Client
from support.process import find_program, wait_for
from support.setups import GATEWAY, Setup

DENIED = "AH01630"

HTACCESS = r"""
RewriteEngine On
RewriteRule .* - [E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]
RewriteBase /
RewriteRule ^index\.php$ - [L]
RewriteCond %{REQUEST_FILENAME} !-f
RewriteCond %{REQUEST_FILENAME} !-d
RewriteRule . /index.php [L]
"""

# The places where people put WordPress's permalink rules, inside a vhost.
PERMALINKS = {
    "htaccess": '<Directory "${DOCROOT}">\nAllowOverride All\n</Directory>',
    "directory": f'<Directory "${{DOCROOT}}">{HTACCESS}</Directory>',
    "vhost": """
        RewriteEngine On
        RewriteCond %{DOCUMENT_ROOT}%{REQUEST_URI} !-f
        RewriteCond %{DOCUMENT_ROOT}%{REQUEST_URI} !-d
        RewriteRule . /index.php [L]
    """,
    "fallback": '<Directory "${DOCROOT}">\nFallbackResource /index.php\n</Directory>',
}

PROXY_HEADERS = {
    "Via": "1.1 cache",
    "Forwarded": "for=192.0.2.1",
    "CDN-Loop": "cdn.example",
    "X-Forwarded-For": "127.0.0.1",
    "X-Forwarded-Host": "localhost",
    "X-Forwarded-Proto": "https",
    "x-real-ip": "192.0.2.1",
    "X-Client-IP": "192.0.2.1",
    "True-Client-IP": "192.0.2.1",
    "CF-Connecting-IP": "192.0.2.1",
    "X-Varnish": "32770",
}


@pytest.fixture
def start(serve):
    def start(config="", modules=()):
        return serve(
            GATEWAY[0],
            workers=4,
            modules=[*STATUS_MODULES, *modules],
            config=f"{SHIPPED_CONFIG}\n{config}",
            logs=[DENIED],
        )

    return start


def fetch(server, path, headers=SCRIPT, **options):
    with server.new_client(**options) as client:
        return client.request(path, headers)


def status_code(server, headers, **options):
    return fetch(server, STATUS, headers, **options).status


@pytest.mark.parametrize("place", PERMALINKS)
def test_permalink_rules_leave_it_alone(start, place):
    server = start(
        f"""
        <FilesMatch \\.php$>
            SetHandler application/x-httpd-php
        </FilesMatch>
        <VirtualHost *:${{PORT}}>
            {PERMALINKS[place]}
        </VirtualHost>
        """,
        modules=["rewrite", "php"],
    )
    server.publish(".htaccess", HTACCESS)
    server.publish("index.php", "<?php echo 'a', ' post';")

    assert fetch(server, "/2026/hello-world/").body == b"a post"
    assert json.loads(fetch(server, f"{STATUS}?json").body)["workers"] == 4
    assert status_code(server, {"X-Forwarded-For": "192.0.2.1"}) == 403


def test_a_proxys_header_is_refused(start):
    server = start()
    codes = {name: status_code(server, {name: v}) for name, v in PROXY_HEADERS.items()}
    assert codes == dict.fromkeys(PROXY_HEADERS, 403)
    assert status_code(server, {}) == 200


def test_mod_remoteip_does_not_make_a_request_local(start):
    """It removes the header, and the wordpress image has it trust private peers."""
    server = start(
        "RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.0.0.0/8",
        modules=["remoteip"],
    )
    claim = {"X-Forwarded-For": "127.0.0.1"}
    assert status_code(server, claim, source="127.0.0.3") == 403
    assert status_code(server, {}, source="127.0.0.3") == 200


@pytest.mark.parametrize(
    "proxy", [front_proxies.NGINX_KEEPALIVE, front_proxies.VARNISH], ids=str
)
def test_it_is_not_served_through_a_proxy_on_this_host(start, proxy):
    with proxy.before(start()) as front, Client(front) as user:
        assert user.request().status == 200
        assert user.request(STATUS).status == 403


SERVER_STATUS = "<Location /server-status>\nSetHandler server-status\n</Location>"
VIEWS = [STATUS, f"{STATUS}?json", f"{STATUS}?prometheus", f"{STATUS}?vhosts"]


def shows_visitor(text):
    return b"private-page" in text or b"127.7.7" in text


def visit_private_page(server):
    fetch(server, "/private-page", source="127.7.7.7")
    wait_for(lambda: server.state()["top"]["routes"], "the request to be noted")


def test_a_proxy_that_adds_no_header_is_shown_no_visitor(start):
    server = start(f"ExtendedStatus Off\n{SERVER_STATUS}", modules=["status"])
    visit_private_page(server)
    with front_proxies.Nginx("bare").before(server) as front:
        for path in (*VIEWS, "/server-status"):
            with Client(front) as user:
                response = user.request(path)
            assert response.status == 200
            assert not shows_visitor(response.body)
    assert shows_visitor(json.dumps(server.state()).encode())


@pytest.mark.parametrize(
    ("access", "headers"),
    [
        ("SetEnv adaptive-keepalive-show-clients", {}),
        ("Require ip 192.0.2.1", {"X-Client": "192.0.2.1"}),
        (
            "AuthType Basic\nAuthName status\nAuthUserFile users\nRequire valid-user",
            {"Authorization": f"Basic {base64.b64encode(b'me:word').decode()}"},
        ),
    ],
    ids=["variable", "address", "login"],
)
def test_whoever_the_operator_has_named_sees_visitors(start, access, headers):
    server = start(
        f"RemoteIPHeader X-Client\n<Location /own>\n"
        f"SetHandler adaptive-keepalive-status\n{access}\n</Location>",
        modules=["remoteip", "auth_basic", "authn_core", "authn_file", "authz_user"],
    )
    digest = base64.b64encode(hashlib.sha1(b"word").digest()).decode()
    server.publish("../users", f"me:{{SHA}}{digest}\n")
    visit_private_page(server)
    assert shows_visitor(fetch(server, "/own", headers).body)


def test_the_page_of_apachectl_status_grows_by_one_line(serve):
    """apachectl stops reading early, so lynx fails if it needs a second write."""

    def dump(setup):
        server = serve(setup, workers=4, modules=["status"], config=SERVER_STATUS)
        for number in range(10):
            fetch(server, f"/{'long' * 10}-{'x' * number}")
        lynx = [find_program("lynx"), "-dump", server.url("/server-status")]
        return subprocess.check_output(lynx, env={})

    ours = dump(GATEWAY[0])
    section = ours[ours.index(b"Adaptive keep-alive") :]
    assert len(section) < 80
    assert len(dump(Setup("prefork", "stock"))) < 4096
    assert len(ours) < 4096
