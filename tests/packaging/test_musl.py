# SPDX-License-Identifier: Apache-2.0
"""Building with musl. Debian has no httpd for it, so the module is not loaded."""

import re
import shutil
from pathlib import Path

import pytest

from support.installed import (
    JOBS,
    POLICY,
    check_at_work,
    files_under,
    public_directory,
    run,
    stock_httpd,
)

MAKE = ("make", "CC=musl-gcc", "BUILD=build/musl", "CFLAGS=-O2 -Werror")


def library_flags(directory):
    """The machine's libraries and kernel headers, without the glibc beside them."""
    triplet = run("gcc", "-print-multiarch").strip()
    headers = directory / "include/openssl"
    for source in ("/usr/include/openssl", f"/usr/include/{triplet}/openssl"):
        shutil.copytree(source, headers, dirs_exist_ok=True)
    for name in ("nghttp2", "linux", "asm-generic", f"{triplet}/asm"):
        source = Path("/usr/include", name)
        (headers.parent / source.name).symlink_to(source)
    for name in ("libssl.so", "libcrypto.so", "libnghttp2.so"):
        (directory / name).symlink_to(f"/usr/lib/{triplet}/{name}")
    return f"CPPFLAGS=-isystem {headers.parent}", f"LDFLAGS=-L{directory}"


@pytest.fixture(scope="module")
def installed(clone):
    with public_directory() as root:
        places = (f"prefix={root}", f"moduledir={root}/modules", "modsdir=")
        run(*MAKE, JOBS, "all", "install", *places, *library_flags(root), cwd=clone)
        yield root


def test_musl_httpd_and_openssl_have_all_that_the_module_calls(installed):
    """A shared object links even with symbols that nothing will provide."""
    headers = run("readelf", "--program-headers", installed / "bin/akactl")
    libc = re.search(r"interpreter: (/\S*ld-musl\S*)\]", headers)[1]
    listing = run("nm", "--dynamic", installed / "modules/mod_adaptive_keepalive.so")
    needed = set(re.findall(r" U (\S+)", listing))
    assert "memfd_create" in needed
    rest = needed - set(run("nm", "--dynamic", "--format=just-symbols", libc).split())
    elsewhere = r"apr?_|nghttp2_|\w+_module$|\w+@OPENSSL_"
    assert [name for name in rest if not re.match(elsewhere, name)] == []


def test_its_akactl_reads_a_running_server(clone, installed, root):
    run("install", "-m644", clone / "build/mod_adaptive_keepalive.so", root)
    config = f"""
        LoadModule adaptive_keepalive_module {root}/mod_adaptive_keepalive.so
        AdaptiveKeepAlivePolicy {POLICY}
    """
    with stock_httpd(config=config) as server:
        check_at_work(server, installed / "bin/akactl", "module")


@pytest.mark.parametrize("target", ["shim", "install-shim"])
def test_the_shim_is_left_out_or_refused_in_one_line(clone, installed, root, target):
    assert [name for name in files_under(installed) if "libaka.so" in name] == []
    with pytest.raises(RuntimeError) as failure:
        run(*MAKE, target, f"DESTDIR={root}", cwd=clone)
    _, line = str(failure.value).splitlines()
    assert "The shim needs glibc" in line
