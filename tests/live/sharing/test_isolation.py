# SPDX-License-Identifier: Apache-2.0
"""Nothing passes from one connection to another in the same child."""

import base64
import functools
import hashlib
import itertools
import re
import ssl
import subprocess

import pytest

from support.client import CHROME, Client, request_bytes
from support.process import wait_for
from support.sharing import PREFORK, User, accepted, crowd, everyone

NAMES = ("ada", "bob", "eve")
TLS = PREFORK[1:]
#: All the virtual hosts here use the certificate of localhost.
WRONG_NAME = "AH01909"


def take_turns(users, path):
    """Yield each user with its response, a few times round."""
    for user in users * 4:
        yield user, user.request(path)


def log_of(server, lines):
    """The fields of each line, once there is proof that connections took turns.

    The format must begin with the child's pid and the client's port.
    """
    path = server.dir / "access.log"
    wait_for(lambda: path.read_text().count("\n") >= lines, "the access log")
    entries = [line.split() for line in path.read_text().splitlines()]
    turns = [key for key, _ in itertools.groupby(e[:2] for e in entries)]
    assert len({pid for pid, _ in turns}) == 1
    assert len(turns) > len({port for _, port in turns}), "nothing was shared"
    return [entry[2:] for entry in entries]


def logging(fields):
    return f'CustomLog ${{DIR}}/access.log "%P %{{remote}}p {fields}"\n'


def test_the_client_s_address(serve, setup):
    rules = "<Location /index.html>\nRequire ip 127.0.0.11\n</Location>\n"
    server = serve(
        setup,
        workers=1,
        modules=["authz_host"],
        config=rules + logging("%a %{c}a %h %{User-Agent}i"),
        logs=["AH01630"],
    )
    users = {
        User(
            server,
            {**CHROME, "User-Agent": f"Chrome/120;{source}"},
            functools.partial(server.connect, source=source),
        ): source
        for source in ("127.0.0.11", "127.0.0.12", "127.0.0.13")
    }
    for user, response in take_turns(list(users), "/index.html"):
        assert response.status == (200 if users[user] == "127.0.0.11" else 403)
    for *addresses, agent in log_of(server, 12):
        assert set(addresses) == {agent.partition(";")[2]}


def test_authentication(serve, setup):
    rules = """
        <Location />
            AuthType Basic
            AuthName private
            AuthUserFile ${DIR}/htdocs/passwords
            Require valid-user
        </Location>
    """
    server = serve(
        setup,
        workers=1,
        modules=["auth_basic", "authn_core", "authn_file", "authz_user"],
        config=rules + logging("%u %>s"),
    )
    digest = base64.b64encode(hashlib.sha1(b"secret").digest()).decode()
    server.publish("passwords", "".join(f"{n}:{{SHA}}{digest}\n" for n in NAMES))
    tokens = [base64.b64encode(f"{name}:secret".encode()).decode() for name in NAMES]
    users = [User(server, {**CHROME, "Authorization": f"Basic {t}"}) for t in tokens]
    list(take_turns([*users, User(server)], "/index.html"))
    expected = [*([name, "200"] for name in NAMES), ["-", "401"]]
    assert log_of(server, 16) == expected * 4


def test_the_environment(serve_scripts):
    server = serve_scripts(
        workers=1,
        modules=["setenvif"],
        config="SetEnvIf X-Name (.+) NAME=$1\n" + logging("%{NAME}e"),
    )
    server.publish(
        "env.php",
        """<?php
        echo getenv("NAME"), "|", getenv("LEFT"), "|", $_SERVER["REMOTE_PORT"];
        putenv("LEFT=over");
        """,
    )
    users = [User(server, {**CHROME, "X-Name": "ada"}), User(server), User(server)]
    for user, response in take_turns(users, "/env.php"):
        name, port = user.headers.get("X-Name", ""), user.client.socket.getsockname()[1]
        assert response.body.decode() == f"{name}||{port}"
    assert log_of(server, 12) == [["ada"], ["-"], ["-"]] * 4


def test_request_counts_and_byte_counts(serve, setup):
    server = serve(setup, workers=1, modules=["logio"], config=logging("%k %I %O %B"))
    sizes = (10, 2000, 30000)
    users = [User(server, {**CHROME, "X-Pad": "x" * (size // 10)}) for size in sizes]
    for size in sizes:
        server.publish(str(size), bytes(size))
    expected = []
    for user, size in list(zip(users, sizes, strict=True)) * 4:
        user.request(f"/{size}")
        sent = len(request_bytes(f"/{size}", user.headers))
        expected.append((user.responses - 1, sent, size))
    for entry, (earlier, sent, size) in zip(log_of(server, 12), expected, strict=True):
        keepalives, bytes_in, bytes_out, body = map(int, entry)
        assert (keepalives, body) == (earlier, size)
        # A first request also counts the handshake, and TLS adds to each record.
        if earlier or not setup.tls:
            assert 0 <= bytes_in - sent <= (64 if setup.tls else 0)
            assert 0 < bytes_out - size < 600


def test_the_virtual_host_of_a_port(serve, setup):
    """A newcomer on another address has that address's virtual host."""
    config = logging("%v %A") + "Listen 127.0.0.5:${PORT}\n"
    config += "<VirtualHost 127.0.0.5:${PORT}>\nServerName other\n</VirtualHost>"
    server = serve(setup, workers=1, config=config)
    elsewhere = User(server, connect=lambda: Client(("127.0.0.5", server.port)))
    list(take_turns([User(server), elsewhere], "/index.html"))
    elsewhere.leave()
    assert log_of(server, 8) == [["localhost", "127.0.0.1"], ["other", "127.0.0.5"]] * 4


class NamedClient(Client):
    """Asks for a host by SNI, and may have a certificate."""

    def __init__(self, server, host, identity=None):
        super().__init__(server.endpoint)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(server.certificate)
        if identity:
            context.load_cert_chain(identity)
        self._tls = context.wrap_bio(
            self._incoming, self._outgoing, server_hostname=host
        )


def named_user(server, host, identity=None):
    connect = functools.partial(NamedClient, server, host, identity)
    return User(server, {**CHROME, "Host": host}, connect)


def tls_host(name, directives=""):
    return f"""
        <VirtualHost *:${{TLS_PORT}}>
            ServerName {name}
            SSLEngine on
            SSLCertificateFile cert.pem
            SSLCertificateKeyFile key.pem
            {directives}
        </VirtualHost>
    """


@pytest.mark.parametrize("setup", TLS)
def test_sni_and_the_virtual_host(serve, setup):
    config = logging("%v %{SSL_TLS_SNI}x") + "".join(map(tls_host, NAMES))
    server = serve(setup, workers=1, config=config, logs=[WRONG_NAME])
    users = [named_user(server, name) for name in NAMES]
    assert {response.status for _, response in take_turns(users, "/")} == {200}
    for user in users:
        user.leave()
    assert log_of(server, 12) == [[name, name] for name in NAMES] * 4


@pytest.mark.parametrize("setup", TLS)
def test_the_client_s_certificate(serve, setup, tmp_path):
    identities = [tmp_path / f"{name}.pem" for name in NAMES]
    for path in identities:
        options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        options += f" -keyout - -subj /CN={path.stem}"
        command = ["openssl", *options.split()]
        path.write_bytes(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    config = logging("%{SSL_CLIENT_S_DN_CN}x")
    config += tls_host("members", "SSLVerifyClient optional_no_ca")
    server = serve(setup, workers=1, config=config, logs=[WRONG_NAME])
    users = [named_user(server, "members", path) for path in [*identities, None]]
    assert {response.status for _, response in take_turns(users, "/")} == {200}
    for user in users:
        user.leave()
    assert log_of(server, 16) == [[name] for name in (*NAMES, "-")] * 4


LIST_DESCRIPTORS = {
    "list.cgi": "#!/bin/sh\nprintf 'Content-Type: text/plain\\n\\n'\nls -l /proc/$$/fd",
    "list.php": "<?php echo shell_exec('ls -l /proc/$$/fd');",
}


@pytest.mark.parametrize("script", LIST_DESCRIPTORS)
def test_a_script_s_process_inherits_no_client_s_socket(serve_scripts, script):
    server = serve_scripts(workers=1)
    server.publish(script, LIST_DESCRIPTORS[script], 0o755)
    browsers = everyone(crowd(server, each=5))
    clients = set(accepted(server).values())
    assert len(clients) >= 5
    listing = browsers[0].request(f"/{script}").body.decode()
    assert "pipe:" in listing
    assert clients.isdisjoint(map(int, re.findall(r"socket:\[(\d+)", listing)))
    assert "eventfd" not in listing
