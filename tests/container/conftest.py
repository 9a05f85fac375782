# SPDX-License-Identifier: Apache-2.0
"""Everything here needs root, and tests the last commit."""

import shutil
import zlib
from pathlib import Path

import pytest

from support import build, image
from support.installed import run
from support.link import DelayedLink

#: The release that the official images are made from.
SUITE = "trixie"


def kept(name, make):
    """An image that is made once, and then stays in the build directory."""
    root = build.BUILD / "container" / name
    if not root.exists():
        unfinished = root.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        root.parent.mkdir(parents=True, exist_ok=True)
        make(unfinished)
        unfinished.rename(root)
    return image.Image(root)


def bootstrap(name, *options):
    unsafe = "--dpkgopt=force-unsafe-io"
    command = ("mmdebstrap", "--mode=root", "--variant=apt", *options)
    return kept(name, lambda root: run(*command, unsafe, SUITE, root))


@pytest.fixture(scope="session")
def i386():
    packages = (
        "apache2-bin,apache2-dev,gcc,libc6-dev,libnghttp2-dev,libssl-dev,make,openssl"
    )
    return bootstrap("i386", "--architectures=i386", f"--include={packages}")


@pytest.fixture(scope="session")
def debian():
    return bootstrap(SUITE)


@pytest.fixture(scope="session")
def base(debian):
    layout = Path(__file__).with_name("wordpress-layout.sh").read_text()
    name = f"wordpress-{zlib.crc32(layout.encode()):x}"
    return kept(name, lambda root: debian.copy_to(root).run(layout))


@pytest.fixture(scope="session")
def stages(base, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stages")
    context = directory / "context"
    run("git", "clone", "--quiet", build.ROOT.as_uri(), context)
    dockerfile = (context / "conf/Dockerfile").read_text()
    yield image.build(dockerfile, base, context, directory)
    shutil.rmtree(directory)


@pytest.fixture
def link():
    with DelayedLink(rtt_ms=2) as link:
        yield link
