# SPDX-License-Identifier: Apache-2.0
"""Debian's i386 httpd, whose off_t has 32 bits unless a program asks for more."""

import random
import shutil
import zlib

import pytest

from support import build
from support.client import SAFARI, Client, request_bytes
from support.installed import JOBS, run
from support.process import reserve_port

#: A sparse file has noise at each of these offsets, and ends after the last.
MARKS = [0, (1 << 31) - 1000, (1 << 32) - 1000, 9 << 29]
MARK_BYTES = 3_000_000
SIZE = MARKS[-1] + MARK_BYTES
BLOCK_BYTES = 1 << 20

CONFIG = """
LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule ssl_module /usr/lib/apache2/modules/mod_ssl.so
LoadModule adaptive_keepalive_module /source/build/mod_adaptive_keepalive.so
ServerName localhost
User www-data
Group www-data
PidFile /tmp/httpd.pid
DefaultRuntimeDir /tmp
ErrorLog /tmp/output
CustomLog /tmp/access.log "%{{aka-class}}n"
DocumentRoot /site
Listen 127.0.0.1:{port}
EnableSendfile {sendfile}
SSLEngine {tls}
SSLCertificateFile /cert.pem
SSLCertificateKeyFile /key.pem
"""


@pytest.fixture(scope="module")
def system(i386, tmp_path_factory):
    system = i386.copy_to(tmp_path_factory.mktemp("i386") / "system")
    run("git", "clone", "--quiet", build.ROOT.as_uri(), system / "source")
    system.run(f"""
        make -C /source {JOBS} CFLAGS='-O2 -Werror' all
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost \
            -keyout /key.pem -out /cert.pem
        mkdir /site
    """)
    with (system / "site/file").open("wb") as file:
        for offset in MARKS:
            file.seek(offset)
            file.write(random.Random(offset).randbytes(MARK_BYTES))
    yield system
    shutil.rmtree(system.root)


def assert_body_is_file(client, response, path, offset):
    assert int(response.headers["content-length"]) == SIZE - offset
    with path.open("rb") as file:
        file.seek(offset)
        while block := file.read(BLOCK_BYTES):
            assert zlib.crc32(client.read(len(block))) == zlib.crc32(block), file.tell()


@pytest.mark.parametrize(
    ("tls", "sendfile"), [("Off", "On"), ("Off", "Off"), ("On", "Off")]
)
def test_a_file_over_four_gigabytes_whole_and_by_range(system, tls, sendfile):
    path, certificate = system / "site/file", system / "cert.pem"
    with reserve_port() as holder:
        address = holder.getsockname()
        config = CONFIG.format(port=address[1], tls=tls, sendfile=sendfile)
        (system / "httpd.conf").write_text(config)
        command = ("apache2", "-f", "/httpd.conf", "-DFOREGROUND")
        with (
            system.start((), *command) as host,
            Client(address, certificate if tls == "On" else None) as client,
        ):
            client.send(request_bytes("/file", SAFARI))
            assert_body_is_file(client, client.read_head(), path, 0)
            for offset in (1 << 32, MARKS[-1]):
                client.send(request_bytes("/file", {"Range": f"bytes={offset}-"}))
                assert_body_is_file(client, client.read_head(), path, offset)
    assert "exit signal" not in host.output.read_text()
    assert set((system / "tmp/access.log").read_text().split()) == {"held"}
