# SPDX-License-Identifier: Apache-2.0
"""akactl finds a server's state, and says clearly why when it cannot."""

import contextlib
import fcntl
import json
import os
import shutil
import struct
import subprocess
import sys
import time

import pytest

from live.operator.tools import akactl, reuse
from support import build
from support.setups import Setup, pinned

SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW


def complaint(*arguments, status=1):
    result = akactl(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.startswith("akactl: ")
    return result.stderr


@contextlib.contextmanager
def idler(code="", **options):
    """The pid of a Python process that has run `code` and now waits."""
    program = f"{code}\nprint(flush=True)\ninput()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes, **options) as child:
        try:
            assert child.stdout.readline()
            yield child.pid
        finally:
            child.kill()


@contextlib.contextmanager
def holding(content, seals):
    """The pid of a process that holds `content` as a server holds its state."""
    with open(os.memfd_create("aka-state", os.MFD_ALLOW_SEALING), "wb", 0) as file:
        file.write(content)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
        with idler(pass_fds=[file.fileno()]) as pid:
            yield pid


@pytest.mark.parametrize(
    ("host", "working"), [("module", "module"), ("shim", "shim"), ("both", "module")]
)
def test_status_by_parent_child_or_pid_file(serve, host, working):
    server = serve(Setup("prefork", host), workers=2, policy=pinned("30s"))
    reuse(server, server.visit())
    for target in (server.pid, server.children()[0], server.pid_file):
        state = json.loads(akactl("status", target, "--json").stdout)
        assert (state["host"], state["active"], state["gaps_total"]) == (
            working,
            True,
            1,
        )

    text = akactl("status", server.pid).stdout
    assert "closed after 30 s instead of 60 s" in text
    assert text.isascii()
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("mpm", "env", "reason"),
    [("event", {}, "event MPM"), ("prefork", {"AKA_MIN": "soon"}, "bad value")],
)
def test_an_inactive_shim_says_why(serve, mpm, env, reason):
    server = serve(Setup(mpm, "shim"), workers=2, env=env, logs=["AKA_MIN"])
    server.visit().request()
    state = server.state()
    assert not state["active"]
    assert reason in state["reason"]
    assert reason in " ".join(akactl("status", server.pid).stdout.split())


def test_a_shim_in_another_program_says_how_to_turn_it_on():
    shim = build.built("libaka.so")
    with idler(env=build.loading_env(shim, shim)) as pid:
        state = json.loads(akactl("status", "--json", pid).stdout)
    assert not state["active"]
    assert "AKA_SERVER=http1" in state["reason"]


def test_a_wrong_target(tmp_path):
    with idler() as pid:
        assert f"process {pid} has loaded neither" in complaint("status", pid)
    assert "there is no process 2147483647" in complaint("watch", 2**31 - 1)
    for target in (0, 2**32 + 1, "12x", tmp_path / "missing", tmp_path):
        assert "not a pid, nor a readable pid file" in complaint("status", target)
    for content in ("", "-1\n", "1 2\n", "secret\n"):
        (tmp_path / "pid").write_text(content)
        assert complaint("status", tmp_path / "pid").endswith(" does not hold a pid\n")


def test_no_permission(serve):
    server = serve(Setup("prefork"), workers=1)
    program = shutil.copy(build.built("akactl"), server.dir)
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    # Being undumpable hides a process from its own user, as root's is hidden.
    with idler("import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)") as hidden:
        prefix, pid = (nobody, server.pid) if os.geteuid() == 0 else ([], hidden)
        result = akactl("status", pid, prefix=prefix, program=program)
    assert result.returncode == 1
    assert f"no permission to read process {pid}; run akactl as root" in result.stderr


def test_a_state_that_cannot_be_trusted(serve):
    server = serve(Setup("prefork"), workers=1)
    with os.scandir(f"/proc/{server.pid}/fd") as descriptors:
        (path,) = (fd.path for fd in descriptors if "aka-state" in os.readlink(fd))
    with open(path, "rb") as file:
        sound = file.read()

    def patched(offset, number):
        return sound[:offset] + struct.pack("I", number) + sound[offset + 4 :]

    with holding(sound, SEALS) as pid:
        assert akactl("status", pid).returncode == 0
    for content, seals, words in [
        (patched(8, 999), SEALS, "layout version 999"),
        (patched(0, 0), SEALS, "damaged"),
        (patched(12, 2**32 - 1), SEALS, "damaged"),
        (sound[:-64], SEALS, "damaged"),
        (sound[:5], SEALS, "damaged"),
        (b"", SEALS, "damaged"),
        (sound, 0, "damaged"),
    ]:
        with holding(content, seals) as pid:
            assert words in complaint("status", pid)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "give a command"),
        ("stats", "unknown command 'stats'"),
        ("status --xml", "unknown option '--xml'"),
        ("status -x", "unknown option '-x'"),
        ("status 1 2", "name one server"),
        ("status --json --prometheus", "not both"),
        ("status -n 1", "goes with watch"),
        ("status --json --vhost a", "have every virtual host"),
        ("advise --vhost a", "for the whole server"),
        ("top --vhost a", "for the whole server"),
        ("top --prometheus", "goes with status"),
        ("top --json -n 1", "top as text"),
        ("watch --json", "go with status"),
        ("watch --interval", "needs a value"),
        ("watch -n 1ms", "'1ms' is not an interval"),
    ],
)
def test_a_wrong_command_line(line, words):
    assert words in complaint(*line.split(), status=2)


def test_help_and_version():
    assert akactl("status", "--help").stdout.startswith("Usage: akactl status")
    version = akactl("--version").stdout.split()[1]
    assert f'"{version}"' in (build.ROOT / "include/aka/version.h").read_text()


def test_a_module_that_a_restart_dropped_is_not_shown_as_working(serve):
    # With the module gone, nothing tells the parent whose the gateways were.
    server = serve(Setup("prefork", gateway=True), logs=["AH00167"])
    assert server.state()["active"]
    server.host = "stock"
    server.graceful()
    state = server.state()
    assert not state["active"]
    assert "restarted without it" in state["reason"]


def test_it_waits_for_a_restart_that_loads_the_module(serve):
    env = build.loading_env(build.built("mod_adaptive_keepalive.so"))
    server = serve(Setup("prefork", "stock"), workers=1, env=env)
    command = [build.built("akactl"), "status", "--json", str(server.pid)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as status:
        time.sleep(0.3)
        server.host = "module"
        server._install()
        server.graceful()
        assert json.load(status.stdout)["active"]
