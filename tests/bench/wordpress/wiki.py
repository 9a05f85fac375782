# SPDX-License-Identifier: Apache-2.0
"""Debian's MediaWiki, in the directory and the MariaDB of a blog."""

import random
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.crowd import publish
from bench.wordpress.blog import Blog
from support.process import find_program

#: Of each article. The first article's have the numbers 2 and up.
REVISIONS = 4

_PACKAGE = Path("/usr/share/mediawiki")

# The package's own entry point would read /etc/mediawiki.
_INDEX = """<?php
define('MW_CONFIG_FILE', '{settings}');
require '{package}/index.php';
"""
_SETTINGS = """
$wgArticlePath = '/wiki/$1';
$wgCacheDirectory = '{cache}';
$wgJobRunRate = 0;
wfLoadSkin('Vector');
$wgDefaultSkin = 'vector';
"""
_REVISION = (
    "<revision><timestamp>2020-01-{day:02}T12:00:00Z</timestamp>"
    "<contributor><username>Admin</username></contributor>"
    "<text>{text}</text></revision>"
)


def install(blog: Blog, url: str, titles: Sequence[str]) -> Path:
    """Returns the document root."""
    home = blog.dir / "wiki"
    docroot, cache = home / "htdocs", home / "cache"
    for directory in (docroot, cache):
        directory.mkdir(parents=True)
        shutil.chown(directory, "nobody")
    blog.sql("CREATE DATABASE wiki; GRANT ALL ON wiki.* TO wordpress@localhost")
    _maintain(
        "install",
        f"--confpath={home}",
        f"--dbserver=localhost:{blog.dir}/database/socket",
        "--dbname=wiki",
        "--dbuser=wordpress",
        f"--dbpassfile={blog.dir}/password",
        f"--server={url}",
        "--scriptpath=",
        "--skins=Vector",
        f"--pass={secrets.token_hex()}",
        "Benchmark",
        "Admin",
    )
    settings = home / "LocalSettings.php"
    own = _SETTINGS.format(cache=cache)
    publish(settings, (settings.read_text() + own).encode())
    index = _INDEX.format(settings=settings, package=_PACKAGE)
    publish(docroot / "index.php", index.encode())
    (home / "dump.xml").write_text(_dump(titles))
    _maintain("importDump", f"--conf={settings}", str(home / "dump.xml"))
    for file in cache.iterdir():
        shutil.chown(file, "nobody")
    return docroot


def _maintain(script: str, *arguments: str) -> None:
    command = [find_program("php"), f"{_PACKAGE}/maintenance/{script}.php", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{script}.php failed:\n{done.stdout}{done.stderr}")


def _dump(titles: Sequence[str]) -> str:
    """Articles that link to each other, and gain a section with each revision."""
    chance = random.Random(1)
    pages = []
    for title in titles:
        text, revisions = "", []
        for day in range(1, REVISIONS + 1):
            text += f"== Part {day} ==\n"
            for other in chance.sample(titles, 8):
                text += (
                    f"Some words about [[{other}]], and ''some more''. " * 4 + "\n\n"
                )
            revisions.append(_REVISION.format(day=day, text=text))
        pages.append(f"<page><title>{title}</title>{''.join(revisions)}</page>")
    return f'<mediawiki version="0.10">{"".join(pages)}</mediawiki>'
