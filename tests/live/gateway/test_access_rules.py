# SPDX-License-Identifier: Apache-2.0
"""No rule of mod_ssl's is skipped, whether a connection is held or direct."""

import contextlib
import re
import ssl
import time

import pytest

from support import gateway
from support.certificates import TLS_1_2, TLS_1_3, VERSIONS, client_context, self_signed
from support.client import SAFARI, Client, request_bytes
from support.gateway import entry, environment
from support.parallel import in_parallel

SECRET = b"the secret"
REFUSALS = [r"\[(ssl|authz_core|include):(error|warn)\]"]
CA = "SSLCACertificateFile {ca}\n"

every_version = pytest.mark.parametrize("version", VERSIONS.values(), ids=VERSIONS)


@pytest.fixture
def setup():
    return gateway.TLS


@pytest.fixture
def identity(tmp_path):
    return self_signed(tmp_path, "alice")


@pytest.fixture
def guarded(site, identity):
    """A site with /private/secret. {ca} is the file that vouches for identity."""

    def start(config="", private="", **options):
        config += f"\n<Directory ${{DOCROOT}}/private>\n{private}\n</Directory>"
        config = config.replace("{ca}", str(identity))
        server = site(config=config, logs=REFUSALS, **options)
        (server.docroot / "private").mkdir()
        server.publish("private/secret", SECRET)
        return server

    return start


def tls_host(name, *lines):
    return "\n".join(
        [
            f"<VirtualHost *:${{TLS_PORT}}>\nServerName {name}\nSSLEngine on",
            "SSLCertificateFile cert.pem\nSSLCertificateKeyFile key.pem",
            *lines,
            "</VirtualHost>\n",
        ]
    )


def ask(server, path="/private/secret", host="localhost", **options):
    """The status, or None if TLS itself refused. A redirect is followed once."""
    for _ in range(2):
        try:
            with server.new_client(**options) as client:
                response = client.request(path, {**SAFARI, "Host": host})
        except (ssl.SSLError, ConnectionError):
            return None
        assert (response.body == SECRET) == (response.status == 200)
        if response.status != 307:
            break
        assert response.headers["location"].endswith(path)
    return response.status


def ask_plain(server, path="/private/secret"):
    with Client((server.address, server.port)) as client:
        return client.request(path).status


def direct_reasons(server):
    return str(server.state()["gateway"]["direct_reasons"])


@pytest.mark.parametrize(
    "rule",
    [
        "SSLRequireSSL",
        "Require ssl",
        "Require expr %{HTTPS} == 'on'",
        "Require expr %{REQUEST_SCHEME} == 'https'",
    ],
    ids=["SSLRequireSSL", "Require_ssl", "HTTPS", "scheme"],
)
def test_rules_that_ask_for_tls(guarded, rule):
    """One child serves both kinds in turn, and must not take one for the other."""
    server = guarded(private=rule, workers=1)
    assert [(ask(server), ask_plain(server)) for _ in range(2)] == [(200, 403)] * 2


@pytest.mark.parametrize("rule", ["SSLRequire false", "Require ssl-verify-client"])
def test_rules_that_nobody_meets(guarded, rule):
    server = guarded(private=rule)
    server.visit()
    assert ask(server) == 403


@pytest.mark.parametrize(
    "rule",
    [
        'SSLRequire %{SSL_PROTOCOL} eq "TLSv1.3"',
        "Require expr %{SSL_PROTOCOL} == 'TLSv1.3'",
        "Require expr %{SSL_CIPHER} =~ /^TLS_/",
        "SSLRequire %{SSL_CIPHER_USEKEYSIZE} >= 256",
        "RewriteEngine On\nRewriteCond %{SSL:SSL_PROTOCOL} !=TLSv1.3\n"
        "RewriteRule ^ - [F]",
        '<If "%{SSL_CIPHER} =~ /AES128/">\nRequire all denied\n</If>',
    ],
    ids=["SSLRequire", "expr", "cipher", "key_size", "rewrite", "if"],
)
def test_rules_see_each_client_s_own_protocol_and_cipher(guarded, rule):
    server = guarded(private=rule, workers=1, modules=["rewrite"])
    weak, strong = client_context(TLS_1_2, ciphers="AES128"), client_context(TLS_1_3)
    turns = [ask(server, context=each) for each in (strong, weak, strong, weak)]
    assert turns == [200, 403, 200, 403]


def test_rules_by_address_see_the_client_s(guarded):
    server = guarded(private="Require ip 127.0.0.7", workers=1, modules=["authz_host"])
    sources = ["127.0.0.7", "127.0.0.1", "127.0.0.7", "127.0.0.8"]
    assert [ask(server, source=source) for source in sources] == [200, 403, 200, 403]


def test_a_script_sees_its_client_s_session(guarded):
    server = guarded("SSLSessionTickets Off\nSSLOptions +StdEnvVars", workers=1)
    clients = [server.connect(context=client_context(TLS_1_2)) for _ in range(3)]
    for client in clients * 2:
        assert environment(client)["SSL_SESSION_ID"] == client.tls.session.id.hex()


@every_version
def test_strict_sni(guarded, version):
    server = guarded("SSLStrictSNIVHostCheck On\n" + tls_host("other.test"), workers=1)
    context = client_context(version)
    names = ["other.test", None, "other.test"]
    turns = [
        ask(server, host="other.test", context=context, server_name=n) for n in names
    ]
    assert turns == [200, 403, 200]


def test_a_host_cannot_be_reached_by_another_s_weaker_handshake(guarded):
    server = guarded(tls_host("strict.test", "SSLProtocol TLSv1.3"), workers=1)
    old, new = client_context(TLS_1_2), client_context(TLS_1_3)
    assert [
        ask(server, host="strict.test", context=context, server_name=name)
        for context, name in [
            (new, "strict.test"),
            (old, "strict.test"),
            (old, "localhost"),
        ]
    ] == [200, None, 421]


def test_any_number_of_server_names_stay_apart(guarded):
    config = "SSLOptions +StdEnvVars\n" + tls_host("many.test", "ServerAlias *.test")
    server = guarded(config, workers=1)
    for name in [f"{n}.test" for n in range(80)] + ["0.test"]:
        with server.new_client(server_name=name) as client:
            assert environment(client, {"Host": name})["SSL_TLS_SNI"] == name


@every_version
def test_a_host_that_wants_a_certificate(guarded, identity, version):
    host = tls_host("staff.test", CA, "SSLVerifyClient require")
    server = guarded(host, direct=True)
    alice, anybody = client_context(version, identity), client_context(version)
    assert [
        ask(server, host="staff.test", context=context, server_name=name)
        for context, name in [
            (alice, "staff.test"),
            (anybody, "staff.test"),
            (anybody, "localhost"),
        ]
    ] == [200, None, 421]
    assert ask(server, host="staff.test", context=anybody) != 200
    assert ask_plain(server, "/index.html?plain") == 200
    assert entry(server, "/index.html?plain").held
    assert re.search("certificate|SSLVerifyClient", direct_reasons(server))


@every_version
@pytest.mark.parametrize(
    "place",
    [
        "<Directory ${DOCROOT}/private>\n%s\n</Directory>",
        "<LocationMatch secret>\n%s\n</LocationMatch>",
        "<Directory ${DOCROOT}>\n<Files secret>\n%s\n</Files>\n</Directory>",
        '<If "-z %%{QUERY_STRING}">\n<If "true">\n%s\n</If>\n</If>',
    ],
    ids=["Directory", "LocationMatch", "Files", "If"],
)
def test_a_section_that_wants_a_certificate(guarded, identity, version, place):
    server = guarded(CA + place % "SSLVerifyClient require", direct=True)
    assert re.search("certificate|SSLVerifyClient", direct_reasons(server))
    assert ask(server, context=client_context(version, identity)) == 200
    assert ask(server, context=client_context(version)) in (None, 403)


@every_version
@pytest.mark.parametrize("allowed", ["AllowOverride AuthConfig", "AllowOverrideList"])
def test_an_htaccess_that_wants_a_certificate(guarded, identity, version, allowed):
    allowed += " SSLVerifyClient" * ("List" in allowed)
    server = guarded(CA, private=allowed, direct=True)
    server.visit()
    server.publish("private/.htaccess", "SSLVerifyClient require")
    for _ in range(2):
        assert ask(server, context=client_context(version)) in (None, 403)
        assert ask(server, context=client_context(version, identity)) == 200


@every_version
@pytest.mark.parametrize("level", ["require", "optional_no_ca"])
def test_an_htaccess_that_the_configuration_gave_no_hint_of(
    guarded, identity, version, level
):
    """With no CA the connection is held, and only a new one can be asked."""
    server = guarded(private="AllowOverride All", direct=True)
    assert ask(server, "/private/secret?before") == 200
    assert entry(server, "/private/secret?before").held
    rules = f"SSLVerifyClient {level}\nSSLRequire %{{SSL_CLIENT_S_DN_CN}} eq 'alice'"
    server.publish("private/.htaccess", rules)
    known = ask(server, context=client_context(version, identity))
    assert known in ((None, 403) if level == "require" else (200,))
    assert ask(server, context=client_context(version)) in (None, 403)


def test_satisfy_any_does_not_get_round_an_htaccess(guarded):
    server = guarded(
        private="AllowOverride All", modules=["access_compat"], direct=True
    )
    server.publish("private/.htaccess", "SSLVerifyClient require\nSatisfy any")
    assert ask(server, context=client_context(TLS_1_3)) in (None, 403)


def test_a_post_to_such_an_htaccess_runs_once_and_with_the_certificate(
    guarded, identity
):
    server = guarded(private="AllowOverride All", direct=True)
    server.publish("private/.htaccess", "SSLVerifyClient optional_no_ca")
    gateway.publish_script(server, "private/post.php", 'chdir(".."); note($id);')
    status = 307
    for _ in range(2):
        if status == 307:
            client = server.connect(context=client_context(TLS_1_3, identity))
            status = client.request("/private/post.php?form", body=b"a=1").status
    assert (status, gateway.runs(server)) == (200, {"form": 1})


def test_a_subrequest_does_not_get_round_an_htaccess(guarded):
    config = "Options +Includes\nAddOutputFilter INCLUDES .shtml"
    server = guarded(config, "AllowOverride All", modules=["include"], direct=True)
    server.publish("page.shtml", '<!--#include virtual="/private/secret" -->')
    assert server.connect().request("/page.shtml").body == SECRET
    server.publish("private/.htaccess", "SSLVerifyClient require")
    client = server.connect()
    client.send(request_bytes("/page.shtml", gateway.CLOSE))
    with contextlib.suppress(ssl.SSLError):
        assert SECRET not in client.read_to_end()


@pytest.mark.parametrize("where", ["configuration", "htaccess"])
def test_a_directory_that_wants_other_ciphers(guarded, where):
    rule = "SSLCipherSuite ECDHE-ECDSA-AES256-GCM-SHA384"
    private = rule if where == "configuration" else "AllowOverride AuthConfig"
    server = guarded(private=private, workers=1, direct=True)
    server.publish("private/.htaccess", rule)
    weak, both = (
        client_context(TLS_1_2, ciphers=c) for c in ("AES128", "AES128:AES256")
    )
    assert ask(server, context=weak) in (None, 403)
    assert ask(server, context=both) == 200
    assert ask(server, context=weak) in (None, 403)


def test_a_certificate_as_a_user_name(guarded, identity):
    config = CA + "SSLVerifyClient optional\nSSLUserName SSL_CLIENT_S_DN_CN"
    server = guarded(config, direct=True)
    known = environment(server.connect(context=client_context(TLS_1_3, identity)))
    assert known["REMOTE_USER"] == "alice"
    assert "REMOTE_USER" not in environment(server.connect())


def test_a_slow_renegotiation_succeeds_in_a_full_pool(guarded, identity):
    class Distant(Client):
        def renegotiate(self, flight):
            time.sleep(0.5)
            super().renegotiate(flight)

    server = guarded(CA, "SSLVerifyClient require", direct=True)

    def crowd():
        with Client((server.address, server.port)) as client:
            return {client.request("/nap.php?100").status for _ in range(8)}

    def member():
        context = client_context(TLS_1_2, identity)
        with Distant(server.endpoint, server.certificate, context=context) as client:
            return {client.request("/private/secret").status}

    roles = [crowd] * 8 + [member] * 6
    assert in_parallel(lambda role: role(), roles) == [{200}] * len(roles)
