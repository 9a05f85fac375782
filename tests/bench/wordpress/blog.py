# SPDX-License-Identifier: Apache-2.0
"""A copy of Debian's WordPress, and its MariaDB, in a temporary directory."""

import contextlib
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from support.link import DelayedLink
from support.process import ProcessGroup, find_program, wait_for

URL = f"https://{DelayedLink.server_address}"
POSTS = 12

_PACKAGE = Path("/usr/share/wordpress")
_HERE = Path(__file__).parent
_OUR_FILES = {
    "wp-config.php": ".",
    "plugin.php": "wp-content/mu-plugins",
    "visitor.js": "wp-content",
}


@dataclass(frozen=True)
class Blog:
    dir: Path

    @property
    def docroot(self) -> Path:
        return self.dir / "htdocs"

    @property
    def certificate(self) -> Path:
        return self.dir / "cert.pem"

    @property
    def key(self) -> Path:
        return self.dir / "key.pem"

    @property
    def editor_cookies(self) -> str:
        """The value of a logged-in editor's Cookie header."""
        return (self.dir / "cookies").read_text()

    def take_comments(self) -> list[str]:
        """Remove the comments, so that every run starts with the same pages."""
        return self.sql(
            "USE wordpress; DELETE FROM wp_comments RETURNING comment_content;"
            "UPDATE wp_posts SET comment_count = 0"
        ).splitlines()

    def sql(self, statements: str) -> str:
        options = ["--no-defaults", f"--socket={self.dir}/database/socket", "-NB"]
        return subprocess.check_output(
            [find_program("mariadb"), *options], input=statements, text=True
        )


@contextlib.contextmanager
def blog(url: str = URL, posts: int = POSTS) -> Iterator[Blog]:
    """Install a blog. Serving it is left to the caller."""
    with tempfile.TemporaryDirectory(prefix="aka-") as directory:
        made = Blog(Path(directory))
        made.dir.chmod(0o755)
        _copy_files(made.docroot)
        _make_certificate(made)
        with _database(made):
            install = [find_program("php"), f"{_HERE}/install.php", str(made.docroot)]
            subprocess.run([*install, url, str(posts)], check=True)
            yield made


def _copy_files(docroot: Path) -> None:
    shutil.copytree(_PACKAGE, docroot, ignore=shutil.ignore_patterns(".htaccess"))
    for name, folder in _OUR_FILES.items():
        (docroot / folder).mkdir(exist_ok=True)
        shutil.copyfile(_HERE / name, docroot / folder / name)


def _make_certificate(made: Blog) -> None:
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
        f" -keyout {made.key.name} -out {made.certificate.name} -subj /CN=blog"
        " -addext basicConstraints=critical,CA:FALSE"
        f" -addext subjectAltName=IP:{DelayedLink.server_address}"
        f",IP:{DelayedLink.client_address}"
    )
    subprocess.run(
        ["openssl", *options.split()], cwd=made.dir, capture_output=True, check=True
    )


@contextlib.contextmanager
def _database(made: Blog) -> Iterator[None]:
    home = made.dir / "database"
    home.mkdir()
    shutil.chown(home, "nobody")
    options = ["--no-defaults", "--user=nobody", f"--datadir={home}/data"]
    # The disk's speed is not what is measured.
    options += ["--innodb-flush-log-at-trx-commit=0", "--innodb-log-file-size=8M"]
    subprocess.run(
        [find_program("mariadb-install-db"), *options, "--skip-test-db"],
        capture_output=True,
        check=True,
    )
    server = [find_program("mariadbd"), *options, "--skip-networking"]
    server.append("--max-connections=400")
    log = made.dir / "mariadb.log"
    with ProcessGroup([*server, f"--socket={home}/socket"], log):
        wait_for(lambda: "ready for connections" in log.read_text(), "MariaDB", 120)
        password = secrets.token_hex()
        (made.dir / "password").write_text(password)
        made.sql(
            "CREATE DATABASE wordpress;"
            f"CREATE USER wordpress@localhost IDENTIFIED BY '{password}';"
            "GRANT ALL ON wordpress.* TO wordpress@localhost"
        )
        yield
