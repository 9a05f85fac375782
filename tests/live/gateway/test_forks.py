# SPDX-License-Identifier: Apache-2.0
"""A script's fork may send the response, as it may on stock httpd."""

import subprocess

import pytest

from support import gateway, http2
from support.process import find_program
from support.setups import Setup

CONFIG = """
PerlSwitches -I${DOCROOT}
PerlModule Apache2::RequestIO Apache2::RequestRec Apache2::Response
<Location /fork>
    SetHandler modperl
    PerlResponseHandler Fork
</Location>
"""
HANDLER = """
package Fork;
use POSIX ();
sub handler {
    my $r = shift;
    if (my $fork = fork) {
        waitpid $fork, 0;
        return 0;
    }
    $r->set_content_length(1000 * $r->args);
    $r->print("x" x 1000) for 1 .. $r->args;
    $r->rflush;
    POSIX::_exit(0);
}
1;
"""


@pytest.mark.parametrize(
    ("setup", "version"),
    [
        (Setup("prefork", "stock", True), "--http1.1"),
        (gateway.PLAIN, "--http1.1"),
        (gateway.TLS, "--http1.1"),
        (gateway.TLS, "--http2"),
    ],
)
def test_a_fork_may_answer_while_its_script_waits(serve, setup, version):
    config = CONFIG + http2.PROTOCOLS
    server = gateway.start(serve, setup, modules=["perl"], config=config, workers=1)
    server.publish("Fork.pm", HANDLER)
    curl = [find_program("curl"), "-sS", version]
    curl += ["--cacert", server.certificate] if setup.tls else []
    for kb in (1, 3000):
        url = server.url(f"/fork?{kb}", tls=setup.tls)
        assert subprocess.check_output([*curl, url], timeout=60) == b"x" * 1000 * kb
    gateway.visit(server)
