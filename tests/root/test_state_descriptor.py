# SPDX-License-Identifier: Apache-2.0
"""Code that runs inside a root server's children cannot write its state as a file."""

import pytest

from support.process import descriptors
from support.setups import Setup

CONFIG = r"""
<Perl>
package Site;
use Apache2::RequestIO ();
use Apache2::RequestRec ();
use POSIX ();

sub write_to {
    my $r = shift;
    $r->print(defined POSIX::write($r->args, 'x', 1) ? 'written' : 'refused');
    return 0;
}
</Perl>
<Location /write>
    SetHandler modperl
    PerlResponseHandler Site::write_to
</Location>
"""


@pytest.mark.parametrize("host", ["module", "shim"])
def test_a_child_inherits_no_writable_descriptor(serve, host):
    server = serve(Setup("prefork", host), workers=1, modules=["perl"], config=CONFIG)
    state_fds = {
        fd
        for pid in (server.pid, *server.children())
        for fd, target in descriptors(pid).items()
        if "aka-state" in target
    }
    assert state_fds
    for fd in state_fds:
        assert server.connect().request(f"/write?{fd}").body == b"refused"
