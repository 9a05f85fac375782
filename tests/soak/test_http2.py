# SPDX-License-Identifier: Apache-2.0
"""Real browsers edit a WordPress site over HTTP/2, and Go posts through restarts."""

import re
import secrets
import subprocess
import time
from pathlib import Path

import pytest

from bench.wordpress.blog import blog
from support import gateway, http2
from support.browsers import BROWSERS, browse
from support.process import find_program, reserve_port, wait_for

HERE = Path(__file__).parent
CONFIG = """
Listen ${ADDRESS}:${BLOG_PORT} https
<VirtualHost *:${BLOG_PORT}>
    ServerName localhost
    SSLEngine on
    SSLCertificateFile cert.pem
    SSLCertificateKeyFile key.pem
</VirtualHost>
TypesConfig /etc/mime.types
AddHandler application/x-httpd-php .php
DirectoryIndex index.php
FallbackResource /index.php
GlobalLog editor.log "%H %>s %m %U%q"
"""


@pytest.mark.parametrize("browser", BROWSERS)
def test_an_editor_logs_in_and_uploads(serve, browser):
    password = secrets.token_hex()
    with reserve_port() as reserved:
        port = reserved.getsockname()[1]
        url = f"https://127.0.0.1:{port}"
        with blog(url, posts=1) as site:
            site.sql(f"UPDATE wordpress.wp_users SET user_pass = MD5('{password}')")
            (site.docroot / "wp-content/uploads").mkdir(exist_ok=True)
            subprocess.run(["chown", "-R", "nobody", site.docroot], check=True)
            server = serve(
                gateway.TLS,
                modules=["php"],
                config=f"Define BLOG_PORT {port}\n{http2.PROTOCOLS}{CONFIG}",
                document_root=site.docroot,
                # The empty first entry stands for PHP's own directory of extensions.
                env={"PHP_INI_SCAN_DIR": f":{site.dir}"},
                logs=["php:(warn|notice)"],
            )
            server.publish("editor.html", (HERE / "wordpress_editor.html").read_text())
            log = server.dir / "editor.log"
            with browse(browser, f"{url}/editor.html#{password}", server.certificate):
                result = wait_for(
                    lambda: re.search(r"result=(.*)", log.read_text()),
                    "the editor",
                    180,
                )
            server.stop()
    assert result[1] == "same"
    lines = [line.split() for line in log.read_text().splitlines()]
    assert len(lines) > 30
    assert {protocol for protocol, *_ in lines} == {"HTTP/2.0"}
    assert not [line for line in lines if int(line[1]) >= 500]


def test_go_loses_no_form_in_restarts(serve, tmp_path):
    source = HERE.parent / "support/programs/go_http2.go"
    program = tmp_path / "client"
    subprocess.run([find_program("go"), "build", "-o", program, source], check=True)
    server = http2.start(serve, workers=8)
    command = [program, server.certificate, server.url("/post.php", tls=True), "8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
        while client.poll() is None:
            time.sleep(1)
            server.graceful()
        assert client.returncode == 0
        count = int(client.stdout.read())
    assert gateway.runs(server) == {f"form{n + 1}": 1 for n in range(count)}
