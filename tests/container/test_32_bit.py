# SPDX-License-Identifier: Apache-2.0
"""Debian's i386 httpd, whose off_t has 32 bits unless a program asks for more."""

import contextlib
import random
import shutil
import subprocess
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
#: Where the downloads begin.
OFFSETS = [0, 1 << 32, MARKS[-1]]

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
Protocols h2 http/1.1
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


@contextlib.contextmanager
def serving(system, tls, sendfile):
    """Yields the address. Every request must pass the gateway."""
    log = system / "tmp/access.log"
    log.unlink(missing_ok=True)
    with reserve_port() as holder:
        address = holder.getsockname()
        config = CONFIG.format(port=address[1], tls=tls, sendfile=sendfile)
        (system / "httpd.conf").write_text(config)
        with system.start((), "apache2", "-f", "/httpd.conf", "-DFOREGROUND") as host:
            yield address
    assert "exit signal" not in host.output.read_text()
    assert set(log.read_text().split()) == {"held"}


def assert_is_file(read, path, offset):
    with path.open("rb") as file:
        file.seek(offset)
        while block := file.read(BLOCK_BYTES):
            assert zlib.crc32(read(len(block))) == zlib.crc32(block), file.tell()


@pytest.mark.parametrize(
    ("tls", "sendfile"), [("Off", "On"), ("Off", "Off"), ("On", "Off")]
)
def test_a_file_over_four_gigabytes_whole_and_by_range(system, tls, sendfile):
    with (
        serving(system, tls, sendfile) as address,
        Client(address, system / "cert.pem" if tls == "On" else None) as client,
    ):
        for offset in OFFSETS:
            headers = {"Range": f"bytes={offset}-"} if offset else SAFARI
            client.send(request_bytes("/file", headers))
            assert int(client.read_head().headers["content-length"]) == SIZE - offset
            assert_is_file(client.read, system / "site/file", offset)


def test_the_same_over_http2(system):
    with serving(system, "On", "Off") as (host, port):
        for offset in OFFSETS:
            command = [
                *("curl", "-fsSk", "--noproxy", "*", f"https://{host}:{port}/file"),
                *("-w", "%{http_version} %header{content-length}"),
                *(("--range", f"{offset}-") if offset else ()),
            ]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as curl:
                assert_is_file(curl.stdout.read, system / "site/file", offset)
                assert curl.stdout.read() == f"2 {SIZE - offset}".encode()
            assert curl.returncode == 0
