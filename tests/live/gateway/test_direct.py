# SPDX-License-Identifier: Apache-2.0
"""Other modules work through the gateway, or go direct, and the status says why."""

import ssl

import pytest

from support import build, gateway
from support.certificates import TLS_1_3, client_context, self_signed
from support.client import SAFARI, Client, request_bytes
from support.gateway import entry, environment, visit
from support.process import reserve_port, wait_for

tls_only = pytest.mark.parametrize("setup", [gateway.TLS])
plain_only = pytest.mark.parametrize("setup", [gateway.PLAIN])

FORM = {**SAFARI, "Content-Type": "application/x-www-form-urlencoded"}

PERL = r"""
<Perl>
package Site;
use Apache2::Connection ();
use Apache2::RequestIO ();
use Apache2::RequestRec ();
use APR::Table ();

sub page {
    my $r = shift;
    my $c = $r->connection;
    $c->notes->set(user => $r->args) if $r->args;
    $r->print(join ' ', $c->client_ip, $c->keepalives, $c->notes->get('user') // '-');
    return 0;
}

sub basket {
    my $r = shift;
    $r->print(++$r->connection->pnotes->{items});
    return 0;
}

sub admit {
    return shift->client_ip eq '127.0.0.9' ? 403 : 0;
}
</Perl>
PerlModule Apache2::ConnectionUtil
<Location /perl>
    SetHandler modperl
    PerlResponseHandler Site::page
</Location>
<Location /basket>
    SetHandler modperl
    PerlResponseHandler Site::basket
</Location>
"""

#: Bars one address, as firewalls among modules do.
STRANGER = """
#include <httpd.h>
#include <http_config.h>
#include <http_connection.h>

static int bar(conn_rec *c)
{
    return strcmp(c->client_ip, "127.0.0.9") ? DECLINED : OK;
}

static void hooks(apr_pool_t *pool)
{
    ap_hook_process_connection(bar, NULL, NULL, APR_HOOK_FIRST);
}

module stranger_module = {STANDARD20_MODULE_STUFF, .register_hooks = hooks};
"""


@pytest.fixture
def other_port():
    with reserve_port() as holder:
        yield holder.getsockname()[1]


def other_host(port, *lines, protocol="http"):
    opening = f"Listen 127.0.0.1:{port} {protocol}\n<VirtualHost *:{port}>"
    return "\n".join([opening, "ServerName other.test", *lines, "</VirtualHost>\n"])


def is_held(server, **options):
    target = f"/index.html?{gateway.new_id()}"
    with server.new_client(**options) as client:
        assert client.request(target).status == 200
    return entry(server, target).held


def said(server):
    return str(server.state()["gateway"])


def is_barred(server):
    with server.new_client(source="127.0.0.9") as client:
        try:
            return client.request().status != 200
        except OSError:
            return True


def test_by_default_nothing_is_direct(site):
    server = site()
    for _ in range(3):
        server.visit()
    wait_for(lambda: server.state()["gateway"]["held"] == 3, "the count")
    report = server.state()["gateway"]
    assert (report["status"], report["direct_reasons"]) == ("on", [])


@plain_only
@pytest.mark.parametrize(
    "options",
    [{"share": "Off"}, {"mode": "Off"}, {"mode": "Observe"}, {"policy": "knee"}],
    ids=["unshared", "off", "observe", "knee"],
)
def test_settings_that_mean_no_gateway(site, options):
    server = site(direct=True, **options)
    assert not is_held(server)
    assert not server.gateways()


@plain_only
def test_a_host_that_is_turned_off_is_direct_and_no_other(site, other_port):
    server = site(config=other_host(other_port, "AdaptiveKeepAlive Off"), direct=True)
    assert not is_held(server, address=("127.0.0.1", other_port))
    assert is_held(server)
    [reason] = server.state()["gateway"]["direct_reasons"]
    assert "other.test" in reason["server"]


def test_no_adaptive_keepalive_keeps_a_connection_with_its_child(site):
    config = "<Location /pid.php>\nSetEnv no-adaptive-keepalive\n</Location>"
    server = site(modules=["env"], config=config, direct=True)
    client = server.visit()
    child = client.request("/pid.php").body
    assert server.connect().request("/pid.php").body != child
    assert client.request("/pid.php").body == child


@plain_only
def test_another_protocol_gets_its_connection(site, other_port):
    config = other_host(other_port, "ProtocolEcho On", protocol="echo")
    server = site(modules=["echo"], config=config, direct=True)
    with Client(("127.0.0.1", other_port)) as client:
        for line in (b"hello\n", request_bytes()):
            client.send(line)
            assert client.read(len(line)) == line
            visit(server)
    assert "ProtocolEcho" in said(server)


@tls_only
def test_an_address_that_may_upgrade_to_tls_is_direct(site, other_port):
    lines = "SSLEngine optional", "SSLCertificateFile cert.pem"
    config = other_host(other_port, *lines, "SSLCertificateKeyFile key.pem")
    server = site(config=config, direct=True)
    with Client(("127.0.0.1", other_port)) as client:
        assert client.request("/index.html?optional").status == 200
    assert not entry(server, "/index.html?optional").held
    assert is_held(server)
    assert "SSLEngine" in said(server)


@plain_only
def test_a_module_that_we_do_not_know_makes_everything_direct(site, tmp_path):
    config = build.compile_module("stranger", STRANGER, tmp_path)
    server = site(config=config, direct=True)
    assert not is_held(server)
    assert is_barred(server)
    assert "mod_stranger" in said(server)


def test_mod_security_sees_every_request_once(site):
    server = site(
        modules=["unique_id", "security2"],
        config="""
            SecRuleEngine On
            SecRequestBodyAccess On
            SecRule ARGS:word "@streq forbidden" "id:1,phase:2,deny,status:403,log"
            SecRule REMOTE_ADDR "@ipMatch 127.0.0.9" "id:2,phase:1,deny,log"
            SecRule ARGS:word "@streq dropped" "id:3,phase:2,drop,log"
        """,
        logs=["ModSecurity: Access denied"],
    )
    client = server.connect()
    assert client.request("/index.html?word=fine").status == 200
    assert client.request("/index.html?word=forbidden").status == 403
    assert client.request("/echo", FORM, body=b"word=fine").body == b"word=fine"
    assert client.request("/echo", FORM, body=b"word=forbidden").status == 403
    assert is_barred(server)
    dropped = server.visit()
    dropped.send(request_bytes("/index.html?word=dropped"))
    assert b"hello" not in dropped.read_to_end()
    visit(server)
    assert server.error_log().count("Access denied") == 4


def test_mod_qos_still_counts_connections(site):
    # Debian's build lacks a link to the library that it was compiled for.
    config = f"""
        LoadFile libpcre.so.3
        LoadModule qos_module {build.httpd_modules_dir()}/mod_qos.so
        QS_SrvMaxConnPerIP 2
    """
    server = site(config=config, direct=True, logs=["mod_qos"], workers=8)
    for _ in range(2):
        server.visit(source="127.0.0.9")
    assert is_barred(server)
    assert not is_held(server)
    assert "mod_qos" in said(server)


def test_mod_perl_sees_the_client_s_connection(site):
    """The child that came before is busy, so any other must do as well."""
    server = site(modules=["perl"], config=PERL, direct=True)
    client = server.connect(source="127.0.0.7")
    assert client.request("/perl").body == b"127.0.0.7 0 -"
    assert client.request("/perl?alice").body == b"127.0.0.7 1 alice"
    assert server.connect().request("/perl").body == b"127.0.0.1 0 -"
    shopper = server.connect()
    assert shopper.request("/basket").body == b"1"
    with gateway.slow_script(server, server.connect()):
        assert client.request("/perl").body == b"127.0.0.7 2 alice"
        assert shopper.request("/basket").body == b"2"


def test_a_connection_handler_in_perl_still_bars_clients(site):
    config = PERL + "PerlPreConnectionHandler Site::admit"
    server = site(modules=["perl"], config=config, direct=True)
    visit(server)
    assert is_barred(server)


@pytest.mark.parametrize(
    "protocols", ["", "Protocols h2 h2c http/1.1"], ids=["unnamed", "named"]
)
def test_mod_http2_may_be_loaded(site, protocols):
    """Debian's file names h2c, which nothing speaks on prefork."""
    server = site(modules=["http2"], config=protocols, logs=["AH10034"])
    client = server.connect()
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    assert environment(client)["SERVER_PROTOCOL"] == "HTTP/1.1"
    assert client.request(headers={**upgrade, "HTTP2-Settings": ""}).status == 200


@pytest.fixture
def managed(site, other_port):
    """mod_md waits for a challenge. It is manual, and so calls no authority."""

    def start(config="", **options):
        config += f"""
            MDCertificateAuthority http://127.0.0.1:{other_port}/directory
            MDContactEmail admin@managed.test
            MDRenewMode manual
            MDomain managed.test
            <VirtualHost *:${{TLS_PORT}}>
                ServerName managed.test
                SSLEngine on
            </VirtualHost>
        """
        server = site(
            modules=["md"], config=config, logs=["AH10085", "AH01909"], **options
        )
        challenges = server.dir / "md/challenges/managed.test"
        challenges.mkdir(parents=True)
        return server, challenges

    return start


@tls_only
def test_mod_md_answers_a_challenge_over_http(managed):
    server, challenges = managed()
    (challenges / "acme-http-01.txt").write_text("token.proof")
    with Client((server.address, server.port)) as client:
        path = "/.well-known/acme-challenge/token"
        assert client.request(path, {"Host": "managed.test"}).body == b"token.proof"
    waiting = server.connect(
        context=client_context(TLS_1_3), server_name="managed.test"
    )
    assert waiting.request(headers={"Host": "managed.test"}).status == 503


@tls_only
def test_mod_md_answers_a_challenge_in_the_handshake(managed, tmp_path):
    server, challenges = managed("Protocols http/1.1 acme-tls/1", direct=True)
    proof = self_signed(tmp_path, "managed.test", "rsa")
    for part in ("pubcert", "privkey"):
        (challenges / f"acme-tls-alpn-01-{part}.pem").write_bytes(proof.read_bytes())
    context = client_context(TLS_1_3)
    context.set_alpn_protocols(["acme-tls/1"])
    client = server.connect(context=context, server_name="managed.test")
    client.handshake()
    assert client.tls.selected_alpn_protocol() == "acme-tls/1"
    shown = ssl.DER_cert_to_PEM_cert(client.tls.getpeercert(binary_form=True))
    assert shown in proof.read_text()
    visit(server)


def test_mod_status_counts_every_request_and_shows_its_client(site):
    config = "<Location /status>\nSetHandler server-status\n</Location>"
    server = site(modules=["status"], config=config)
    client = server.connect(source="127.0.0.7")
    for _ in range(10):
        client.request()
    assert b"Total Accesses: 10\n" in client.request("/status?auto").body
    assert b"<td>127.0.0.7</td>" in client.request("/status").body
