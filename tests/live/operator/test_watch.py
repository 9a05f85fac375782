# SPDX-License-Identifier: Apache-2.0
"""akactl watch, in a terminal and in a pipe."""

import contextlib
import shlex
import subprocess
import tempfile

from live.operator.tools import AWKWARD_NAME, AWKWARD_VHOST, reuse
from support import build
from support.process import find_program, wait_for
from support.setups import Setup


class Terminal:
    """A private tmux of 80 by 24, which ends with the shell script that it runs."""

    def __init__(self, directory):
        self._tmux = [find_program("tmux"), "-u", "-f/dev/null", f"-S{directory}/tmux"]

    def run(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], encoding="utf-8")

    def wait_for(self, text):
        def screen_with_text():
            screen = self.run("capture-pane", "-p")
            return screen if text in screen else None

        return wait_for(screen_with_text, f"'{text}' on the screen")


@contextlib.contextmanager
def watching(server, command="watch"):
    """After akactl, the screen shows its exit status and the terminal's modes."""
    script = (
        f"{shlex.quote(str(build.built('akactl')))} {command}"
        f" -n 100ms {server.pid}; echo exit $?; stty; echo done; read -r _"
    )
    with tempfile.TemporaryDirectory(prefix="aka-") as directory:
        terminal = Terminal(directory)
        terminal.run(
            "new-session", "-d", "-x80", "-y24", "sh", "-c", f"trap : INT; {script}"
        )
        try:
            yield terminal
        finally:
            terminal.run("kill-server")


def test_it_follows_the_traffic_and_the_windows_size(serve):
    server = serve(Setup("worker"), config=AWKWARD_VHOST)
    with watching(server) as terminal:
        terminal.wait_for("No request has been answered")
        reuse(server, server.visit())
        terminal.wait_for("No newcomer has been seen")
        terminal.run("resize-window", "-x40", "-y50")
        terminal.wait_for("worke\n")
        terminal.wait_for(f"Virtual host {AWKWARD_NAME}")
        terminal.run("send-keys", "q")
        assert terminal.wait_for("done").startswith("exit 0")


def test_top_follows_the_requests(serve):
    server = serve(Setup("worker"))
    with watching(server, "top") as terminal:
        terminal.wait_for("Address")
        for number in range(20):
            server.connect(source="127.0.0.7").request(f"/page-{number}")
        assert "GET localhost/page-" in terminal.wait_for("127.0.0.7")
        terminal.run("send-keys", "q")
        assert terminal.wait_for("done").startswith("exit 0")


def test_an_interrupt_gives_the_terminal_back(serve):
    with watching(serve(Setup("prefork"), workers=1)) as terminal:
        terminal.wait_for("q: quit")
        terminal.run("send-keys", "C-c")
        screen = terminal.wait_for("done")
        assert "Workers" not in screen
        assert "-icanon" not in screen
        assert terminal.run("display-message", "-p", "#{cursor_flag}") == "1\n"


def test_a_pipe_gets_plain_reports_until_the_server_stops(serve):
    server = serve(Setup("prefork"), workers=1)
    command = [build.built("akactl"), "watch", "--interval=0.1s", str(server.pid)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as watch:
        try:
            assert any(" 0 requests a second" in line for line in watch.stdout)
        finally:
            server.stop()
        rest, error = watch.communicate(timeout=30)
    assert watch.returncode == 1
    assert "\033" not in rest
    assert f"process {server.pid}" in error
