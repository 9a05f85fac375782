# SPDX-License-Identifier: Apache-2.0
"""A script may reuse a file once its response has ended, as it may on stock."""

import time

import pytest

from support import gateway
from support.client import request_bytes
from support.gateway import CLOSE, DOWNLOAD_BYTES, begin_download, publish_script
from support.parallel import in_parallel

CONFIG = """
    XSendFile On
    XSendFilePath ${DOCROOT}
    Options +ExecCGI
    AddHandler cgi-script .cgi
"""
EXPORT = f"""
    $name = "run/export" . getmypid();
    if (file_exists($name)) chmod($name, 0644);
    file_put_contents($name, str_repeat($id, {DOWNLOAD_BYTES}));
"""
X_SENDFILE = 'header("X-Sendfile: " . realpath($name));'
PHP = {
    "x_sendfile.php": X_SENDFILE,
    "read_only_meanwhile.php": f"chmod($name, 0444); {X_SENDFILE}",
    "virtual.php": f'header("Content-Length: {DOWNLOAD_BYTES}"); virtual("/$name");',
}
CGI = f"""#!/bin/sh
head -c {DOWNLOAD_BYTES} /dev/zero | tr '\\0' "$QUERY_STRING" >run/export$PPID
printf 'Location: /run/export%s\\n\\n' $PPID
"""


@pytest.fixture
def exporter(site):
    """Each script fills a file that is named after its worker with the query."""

    def start(config="", **options):
        server = site(modules=["xsendfile", "cgi"], config=CONFIG + config, **options)
        for name, code in PHP.items():
            publish_script(server, name, EXPORT + code)
        server.publish("redirect.cgi", CGI, 0o755)
        return server

    return start


def letters(body):
    assert len(body) == DOWNLOAD_BYTES
    return bytes(sorted(set(body))).decode()


@pytest.mark.parametrize("script", [*PHP, "redirect.cgi"])
@pytest.mark.parametrize("sendfile", ["On", "Off"])
def test_the_next_request_does_not_change_a_download(exporter, script, sendfile):
    server = exporter(f"EnableSendfile {sendfile}", workers=1)
    first, head = begin_download(server, f"/{script}?a", CLOSE)

    def read_first():
        time.sleep(0.5)
        with first:
            return first.read_body(head)

    def ask_second():
        return server.connect().request(f"/{script}?b", CLOSE).body

    bodies = in_parallel(lambda act: act(), [read_first, ask_second])
    assert list(map(letters, bodies)) == ["a", "b"]


@pytest.mark.parametrize("setup", [gateway.TLS])
def test_a_dozen_slow_users_of_a_growing_pool_each_get_their_own(exporter):
    server = exporter(workers=150, on_demand=True)

    def export(user):
        with server.new_client(slow_reader=True) as client:
            client.send(request_bytes(f"/x_sendfile.php?{user}", CLOSE))
            head = client.read_head()
            time.sleep(1)
            return letters(client.read_body(head))

    users = list("abcdefghijkl")
    assert in_parallel(export, users) == users
