# SPDX-License-Identifier: Apache-2.0
"""Who gets the status page from conf/adaptive_keepalive.conf as it is shipped."""

import json

import pytest

from live.operator.tools import SHIPPED_CONFIG, STATUS, STATUS_MODULES
from support import front_proxies
from support.client import SCRIPT, Client
from support.setups import GATEWAY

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
