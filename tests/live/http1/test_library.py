# SPDX-License-Identifier: Apache-2.0
"""What libaka.so brings into a process, and that it leaves other programs be."""

import re
import subprocess
import sys

import pytest

from support import build, shim

INTERPOSED = """
    listen accept accept4 shutdown close close_range closefrom dup2 dup3
    read readv recv recvfrom recvmsg __read_chk __recv_chk __recvfrom_chk
    write writev send sendto sendmsg sendfile sendfile64
    poll ppoll select pselect epoll_ctl __poll_chk __ppoll_chk
    apr_socket_opt_set apr_socket_timeout_set
"""

# A server whose idle wait the shim would cut, were it asked to.
SERVER = """
import select, socket
with socket.create_server(("127.0.0.1", 0)) as listener:
    client = socket.create_connection(listener.getsockname())
    server, _ = listener.accept()
    client.send(b"HEAD / HTTP/1.1\\r\\n\\r\\n")
    server.recv(100)
    server.send(b"HTTP/1.1 200 OK\\r\\n\\r\\n")
    print("cut" if select.select([server], [], [], 0.5)[0] else "kept")
"""

# APR is out of RTLD_NEXT's reach here, yet its callers are bound to the shim.
APR_USER = """
from ctypes import CDLL, RTLD_LOCAL, byref, c_int, c_int64, c_void_p
apr, anywhere = CDLL("libapr-1.so.0", RTLD_LOCAL), CDLL(None)
pool, sock, timeout, option = c_void_p(), c_void_p(), c_int64(), c_int()
assert apr.apr_initialize() == 0
assert apr.apr_pool_create_ex(byref(pool), None, None, None) == 0
assert apr.apr_socket_create(byref(sock), 2, 1, 0, pool) == 0
assert anywhere.apr_socket_opt_set(sock, 4096, 1) == 0
assert anywhere.apr_socket_timeout_set(sock, c_int64(1234567)) == 0
apr.apr_socket_timeout_get(sock, byref(timeout))
apr.apr_socket_opt_get(sock, 4096, byref(option))
print(timeout.value, option.value)
"""

KNEE = {"AKA_POLICY": "knee start=50ms"}
HTTP1 = {"AKA_SERVER": "http1"}


def describe(*command):
    return subprocess.check_output([*command, build.built("libaka.so")], text=True)


def symbols(which):
    listing = describe("nm", "--dynamic", "--format=posix", which)
    return set(re.findall(r"^\w+", listing, re.MULTILINE))


def run(env, *command):
    words = [*shim.preloading(build.built("libaka.so"), env), *command]
    result = subprocess.run(
        words, capture_output=True, text=True, timeout=60, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_it_exports_only_what_it_interposes():
    assert symbols("--defined-only") == set(INTERPOSED.split())


def test_it_links_only_libc():
    needed = set(re.findall(r"\(NEEDED\).*\[(\w+)", describe("readelf", "--dynamic")))
    if build.sanitizer_runtime(build.built("libaka.so")):
        needed -= {"libasan", "libubsan"}
    # The rest of glibc: its loader, and two that stood apart before 2.34.
    assert needed - {"ld", "libdl", "libpthread"} == {"libc"}


def test_it_neither_allocates_nor_locks():
    imported = symbols("--undefined-only")
    assert "dlsym" in imported
    forbidden = re.compile(r"(m|c|re|aligned_)alloc|strn?dup|pthread_\w*lock|sem_wait")
    assert not [name for name in imported if forbidden.fullmatch(name)]


@pytest.mark.parametrize(
    ("env", "outcome"),
    [
        (KNEE, "kept"),
        (KNEE | HTTP1, "cut"),
        (KNEE | HTTP1 | {"AKA_MODE": "Observe"}, "kept"),
        (KNEE | HTTP1 | {"AKA_MODE": "Off"}, "kept"),
    ],
    ids=["unasked", "asked", "observe", "off"],
)
def test_it_acts_outside_httpd_only_when_asked(env, outcome):
    assert run(env, sys.executable, "-c", SERVER).strip() == outcome


def test_another_program_sees_no_new_descriptor_or_variable():
    command = ["sh", "-c", "ls /proc/self/fd; env | grep -Ev '^(LD_PRE|ASAN_)' | sort"]
    assert run({}, *command) == subprocess.check_output(command, text=True)


@pytest.mark.parametrize("env", [{}, HTTP1], ids=["httpd", "http1"])
def test_a_program_may_load_apr_privately(env):
    assert run(env, sys.executable, "-c", APR_USER).split() == ["1234567", "1"]
