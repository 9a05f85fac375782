# SPDX-License-Identifier: Apache-2.0
"""Who is offered HTTP/2, what the status says of it, and what falls back."""

import json

import pytest

from support import gateway, http2
from support.certificates import TLS_1_2, TLS_1_3, client_context
from support.http2 import Error, Http2Client
from support.setups import Setup

#: As in Debian's http2.conf.
DEBIAN = "Protocols h2 h2c http/1.1"


def chosen(server, version=TLS_1_3, ciphers="DEFAULT", **options):
    context = client_context(version, ciphers=ciphers)
    context.set_alpn_protocols(["h2", "http/1.1"])
    client = server.connect(context=context, **options)
    client.handshake()
    protocol = client.tls.selected_alpn_protocol()
    if protocol != "h2":
        assert client.request().status == 200
    return protocol


@pytest.mark.parametrize("modules", [[], ["http2"]], ids=["alone", "with_mod_http2"])
def test_php_is_served_over_http2(serve, modules):
    server = gateway.start(
        serve, gateway.TLS, config=DEBIAN, modules=modules, logs=["AH10034"]
    )
    client = Http2Client(server)
    [body] = client.bodies([client.post("/env.php", b"a=1")])
    variables = json.loads(body)
    assert variables["SERVER_PROTOCOL"] == "HTTP/2.0"
    assert (variables["HTTP2"], variables["HTTPS"]) == ("on", "on")
    assert variables["digest"] == gateway.digest(b"a=1")
    assert "HTTP2" not in gateway.environment(server.connect())
    assert server.state()["http2"] == "on"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Protocols h2 http/1.1"),
        ({"config": DEBIAN, "share": "Off"}, "gateway"),
        ({"config": DEBIAN, "mode": "Observe"}, "gateway"),
        ({"config": f"{DEBIAN}\nMaxConnectionsPerChild 1"}, "MaxConnectionsPerChild"),
        ({"config": DEBIAN, "modules": ["evasive20"]}, "mod_evasive"),
        (
            {"config": f"{DEBIAN}\nSSLCompression off\nSSLVerifyClient optional_no_ca"},
            "direct",
        ),
    ],
    ids=["unasked", "share_off", "observe", "one_connection", "evasive", "direct"],
)
def test_the_status_says_why_it_is_off(serve, options, words):
    server = serve(gateway.TLS, workers=4, **options)
    assert chosen(server) == "http/1.1"
    assert server.state()["http2"] == "off"
    assert words in server.state()["http2_reason"]


@pytest.mark.parametrize("modules", [[], ["http2"]], ids=["alone", "with_mod_http2"])
def test_on_event_it_is_left_to_mod_http2(serve, modules):
    server = serve(Setup("event", tls=True), config=DEBIAN, modules=modules)
    assert chosen(server) == ("h2" if modules else "http/1.1")
    assert server.state()["http2"] == ("on" if modules else "off")
    assert "mod_http2" in server.state()["http2_reason"]


def test_each_virtual_host_has_its_own_protocols(serve):
    hosts = {
        "new.example": "h2 http/1.1",
        "old.example": "http/1.1",
        "last": "http/1.1 h2",
    }
    config = "".join(
        f"""
        <VirtualHost *:${{TLS_PORT}}>
            ServerName {name}
            Protocols {protocols}
            SSLEngine on
            SSLCertificateFile cert.pem
            SSLCertificateKeyFile key.pem
        </VirtualHost>
        """
        for name, protocols in hosts.items()
    )
    server = serve(gateway.TLS, workers=4, config=config, logs=["AH01909"])
    found = [chosen(server, server_name=name) for name in hosts]
    assert found == ["h2", "http/1.1", "http/1.1"]


def test_a_cipher_that_http2_forbids_gets_http1(site):
    server = site()
    assert chosen(server, TLS_1_2, "ECDHE-ECDSA-AES128-GCM-SHA256") == "h2"
    assert chosen(server, TLS_1_2, "ECDHE-ECDSA-AES128-SHA") == "http/1.1"


def test_a_challenge_for_the_connection_asks_for_http1(site):
    server = site()
    for scheme in ("NTLM", "Basic"):
        code = f'header("WWW-Authenticate: {scheme}", true, 401);'
        gateway.publish_script(server, f"{scheme}.php", code)
    client = Http2Client(server)
    for headers in (http2.BROWSER, {"authorization": "NTLM x"}):
        stream = client.finish(client.ask("/NTLM.php", headers))
        assert stream.reset == Error.HTTP_1_1_REQUIRED
    assert client.finish(client.ask("/NTLM.php")).status == 401
    assert client.finish(client.ask("/Basic.php")).status == 401


def test_a_renegotiation_asks_for_http1(site):
    config = "<Directory ${DOCROOT}>\nAllowOverride All\n</Directory>"
    server = site(config=config, logs=[r"AH\d{5}"])
    (server.docroot / "private").mkdir(0o755)
    server.publish("private/.htaccess", "SSLVerifyClient require")
    server.publish("private/secret", "secret")
    client = Http2Client(server)
    stream = client.finish(client.ask("/private/secret"))
    assert (stream.status, stream.reset) == (None, Error.HTTP_1_1_REQUIRED)
    assert chosen(server) == "http/1.1"


def test_the_proxy_protocol_names_the_client_of_each_stream(site):
    server = site(modules=["remoteip"], config="RemoteIPProxyProtocol On")
    line = b"PROXY TCP4 198.51.100.7 192.0.2.1 50000 443\r\n"
    client = Http2Client(server, preamble=line)
    bodies = client.bodies([client.ask("/env.php"), client.post("/env.php", b"a")])
    assert {json.loads(body)["REMOTE_ADDR"] for body in bodies} == {"198.51.100.7"}


def test_http1_responses_offer_no_upgrade(serve):
    server = http2.start(serve)
    assert "upgrade" not in server.connect().request().headers
