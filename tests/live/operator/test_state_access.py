# SPDX-License-Identifier: Apache-2.0
"""Scripts that the server runs cannot write its state."""

import os

import pytest

from support.setups import Setup

SCRIPT = """\
#!/usr/bin/env python3
import os

print("Content-Type: text/plain\\n")
for name in os.listdir("/proc/self/fd"):
    if "aka-state" in os.path.realpath(f"/proc/self/fd/{{name}}"):
        print("inherited")
for pid in ({parent}, os.getppid()):
    try:
        os.pwrite(os.open(f"/proc/{{pid}}/fd/{fd}", os.O_RDWR), b"x", 0)
        print("written")
    except PermissionError:
        print("refused")
"""


@pytest.mark.parametrize("host", ["module", "shim"])
def test_a_cgi_script_is_refused(serve, host):
    server = serve(
        Setup("prefork", host),
        workers=2,
        modules=["cgi"],
        config="Options +ExecCGI\nAddHandler cgi-script .cgi",
    )
    with os.scandir(f"/proc/{server.pid}/fd") as descriptors:
        (fd,) = (fd.name for fd in descriptors if "aka-state" in os.readlink(fd))
    script = SCRIPT.format(parent=server.pid, fd=fd)
    server.publish("write.cgi", script, 0o755)
    assert server.connect().request("/write.cgi").body.split() == [b"refused"] * 2
    assert server.state()["mode"] == "on"
