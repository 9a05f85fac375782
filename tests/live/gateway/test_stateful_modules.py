# SPDX-License-Identifier: Apache-2.0
"""Modules that count or change state in a child work as on stock, with the gateway."""

import pytest

from support import build, gateway, kerberos
from support.client import CHROME, request_bytes
from support.gateway import visit
from support.parallel import in_parallel

plain_only = pytest.mark.parametrize("setup", [gateway.PLAIN])

#: Like mod_ruid2 with MaxConnectionsPerChild 1, which gives up its right to change
#: user again. Its first request makes a child that tenant's for good.
TENANCY = """
#include <httpd.h>
#include <http_config.h>
#include <http_protocol.h>

static char *tenant;

static int become_tenant(request_rec *r)
{
    if (!tenant) {
        tenant = strdup(r->hostname);
    }
    return strcmp(tenant, r->hostname) ? HTTP_FORBIDDEN : DECLINED;
}

static void hooks(apr_pool_t *pool)
{
    ap_hook_post_read_request(become_tenant, NULL, NULL, APR_HOOK_MIDDLE);
}

module tenancy_module = {STANDARD20_MODULE_STUFF, .register_hooks = hooks};
"""

PYTHON = """
from mod_python import apache

def handler(req):
    req.write("%s %d" % (req.connection.client_ip, req.connection.keepalives))
    return apache.OK

def connectionhandler(connection):
    return apache.OK if connection.client_ip == "127.0.0.9" else apache.DECLINED
"""


@pytest.fixture
def evasive(site):
    """By default a child allows a client 50 requests a second, and 2 for one URL."""
    return site(
        workers=16,
        modules=["evasive20"],
        config="DOSLogDir ${DOCROOT}/run",
        logs=["client denied by server configuration"],
    )


@pytest.mark.parametrize("at_once", [1, 2])
def test_mod_evasive_lets_a_page_with_80_objects_load(evasive, at_once):
    for n in range(80):
        evasive.publish(f"object{n}", "object")

    def view_page(source):
        connections = [evasive.new_client(source=source) for _ in range(6)]
        statuses = set()
        for n in range(80):
            response = connections[n % 6].request(f"/object{n}")
            statuses.add(response.status)
        for client in connections:
            client.close()
        return statuses

    for view in range(5):
        sources = [f"127.7.{view}.{n + 1}" for n in range(at_once)]
        assert in_parallel(view_page, sources) == [{200}] * at_once


def test_mod_evasive_blocks_a_client_that_hammers_one_connection(evasive):
    client = evasive.connect(source="127.0.0.9")
    statuses = [client.request().status for _ in range(12)]
    assert (statuses[0], statuses[-1]) == (200, 403)
    visit(evasive)


def test_mod_evasive_blocks_a_client_that_hammers_with_new_connections(evasive):
    def status():
        with evasive.new_client(source="127.0.0.9") as client:
            return client.request().status

    assert any(status() == 403 for _ in range(1000))
    visit(evasive)


def test_a_child_that_became_one_tenant_serves_no_other(site, tmp_path):
    config = build.compile_module("tenancy", TENANCY, tmp_path)
    server = site(config=f"{config}MaxConnectionsPerChild 1", workers=8)
    tenants = {f"tenant{n}.test": server.connect() for n in range(3)}
    for _ in range(4):
        for host, client in tenants.items():
            assert client.request(headers={**CHROME, "Host": host}).status == 200


def test_with_one_connection_per_child_each_has_its_own_throughout(site):
    """So no request of a page waits for httpd to fork, which it does once a second."""
    server = site(config="MaxConnectionsPerChild 1", workers=16)
    connections = [server.connect() for _ in range(6)]
    children = [set() for _ in connections]
    for _ in range(10):
        for client in connections:
            client.send(request_bytes("/pid.php"))
        for client, seen in zip(connections, children, strict=True):
            seen.add(client.read_response().body)
    assert list(map(len, children)) == [1] * len(connections)
    assert len(set().union(*children)) == len(connections)


@pytest.fixture(scope="module")
def realm():
    with kerberos.realm() as env:
        yield env


@pytest.mark.parametrize("bound", ["On", "Off"])
@pytest.mark.parametrize("asks_first", [True, False], ids=["challenged", "unasked"])
def test_mod_auth_gssapi_knows_a_user_for_as_long_as_on_stock(
    serve, setup, realm, bound, asks_first
):
    config = f"""
        <Location /env.php>
            AuthType GSSAPI
            AuthName realm
            GssapiConnectionBound {bound}
            Require valid-user
        </Location>
    """
    modules = ["authn_core", "authz_user", "auth_gssapi"]
    server = gateway.start(serve, setup, modules=modules, config=config, env=realm)
    client = server.visit()
    if asks_first:
        assert "Negotiate" in client.request("/env.php").headers["www-authenticate"]
    token = {"Authorization": kerberos.authorization(realm)}
    assert gateway.environment(client, token)["REMOTE_USER"] == kerberos.USER
    for _ in range(server.workers):
        with server.new_client() as stranger:
            assert stranger.request("/env.php").status == 401
        assert client.request("/env.php").status == (200 if bound == "On" else 401)
    assert gateway.entry(server, "/index.html").held


@pytest.fixture
def python_site(site):
    def start(config="", **options):
        config += """
            PythonPath "['${DOCROOT}'] + sys.path"
            <Location /python>
                SetHandler mod_python
                PythonHandler pages
            </Location>
        """
        server = site(modules=["python"], config=config, workers=2, **options)
        server.publish("pages.py", PYTHON)
        return server

    return start


def test_mod_python_sees_the_client_s_connection(python_site):
    client = python_site().connect(source="127.0.0.7")
    assert client.request("/python").body == b"127.0.0.7 0"
    assert client.request("/python").body == b"127.0.0.7 1"


@plain_only
def test_a_connection_handler_in_python_still_bars_clients(python_site):
    server = python_site("PythonConnectionHandler pages", direct=True)
    visit(server)
    barred = server.connect(source="127.0.0.9")
    barred.send(request_bytes())
    assert barred.read_to_end() == b""
