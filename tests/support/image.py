# SPDX-License-Identifier: Apache-2.0
"""A chroot that stands in for a container image, where there is no Docker engine."""

import contextlib
import os
import re
import shlex
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from support.confinement import AS_IN_DOCKER
from support.installed import run
from support.process import ProcessGroup, wait_for

_ENVIRONMENT = (
    "env",
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "DEBIAN_FRONTEND=noninteractive",
    "LC_ALL=C",
    "TMPDIR=/tmp",
)

#: Where Debian's default-ssl site looks.
_CERTIFICATE = "/etc/ssl/certs/ssl-cert-snakeoil.pem"
_KEY = "/etc/ssl/private/ssl-cert-snakeoil.key"


@dataclass(frozen=True)
class Container:
    #: Of its first process, as seen from outside.
    pid: int
    output: Path

    def execute(self, *command: str) -> str:
        """Like `docker exec`."""
        enter = (f"--target={self.pid}", "--mount", "--pid", "--net", "--root", "--wd")
        return run("nsenter", *enter, *_ENVIRONMENT, *AS_IN_DOCKER, *command)

    def get_https(self, path: str) -> tuple[str, str]:
        """The body and the HTTP version that curl gets. Needs Image.add_https()."""
        curl = ("curl", "-fsS", "--cacert", _CERTIFICATE, "-w", " %{http_version}")
        answer = self.execute(*curl, f"https://localhost{path}")
        body, _, version = answer.rpartition(" ")
        return body, version

    def await_start(self, starts: int) -> None:
        """Wait until httpd has started, or restarted, so many times."""
        wait_for(
            lambda: self.output.read_text().count("resuming normal") >= starts,
            f"httpd to start; see {self.output}",
        )


@dataclass(frozen=True)
class Image:
    root: Path

    def __truediv__(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def copy_to(self, root: Path) -> "Image":
        run("cp", "--archive", "--reflink=auto", self.root, root)
        return Image(root)

    def add(self, source: Path, path: str) -> None:
        """Like COPY of a directory."""
        (self / path).mkdir(parents=True, exist_ok=True)
        run("cp", "--archive", f"{source}/.", self / path)

    def run(self, script: str) -> str:
        """Like RUN."""
        return run(*self._enter(), "sh", "-ec", script)

    def add_https(self) -> None:
        self.run(f"""
            openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost \
                -keyout {_KEY} -out {_CERTIFICATE}
            a2enmod ssl
            a2ensite default-ssl
        """)

    @contextlib.contextmanager
    def start(self, network: Sequence[str], *command: str) -> Iterator[Container]:
        """Like `docker run` of httpd. `network` is a command that enters one."""
        output = self / "/tmp/output"
        output.write_text("")
        words = [*network, *self._enter(), *AS_IN_DOCKER, *command]
        with ProcessGroup(words, output) as group:
            (pid,) = wait_for(group.children, "the container")
            container = Container(pid, output)
            container.await_start(1)
            try:
                yield container
            finally:
                os.kill(pid, signal.SIGWINCH)  # The images' STOPSIGNAL.
            wait_for(lambda: not group.running(), "httpd to stop")

    def _enter(self) -> list[str]:
        """Its mounts and processes end with the command."""
        return [
            *("unshare", "--pid", "--kill-child", f"--mount-proc={self / 'proc'}"),
            *("chroot", str(self.root), *_ENVIRONMENT),
        ]


def build(dockerfile: str, base: Image, context: Path, into: Path) -> dict[str, Image]:
    """Run a Dockerfile's steps. Returns its stages by name, the unnamed under ""."""
    stages: dict[str, Image] = {}
    for step in re.findall(r"^[A-Z].*", dockerfile.replace("\\\n", ""), re.MULTILINE):
        match shlex.split(step):
            case ["ARG", default] if default.startswith("BASE="):
                pass
            case ["FROM", "${BASE}", *alias]:
                image = base.copy_to(into / f"stage-{len(stages)}")
                stages[alias[-1] if alias else ""] = image
            case ["RUN", *_]:
                image.run(step.removeprefix("RUN "))
            case ["COPY", ".", target]:
                image.add(context, target)
            case ["COPY", stage, source, target]:
                image.add(stages[stage.removeprefix("--from=")] / source, target)
            case _:
                raise ValueError(f"cannot run this step without Docker: {step}")
    return stages
