# SPDX-License-Identifier: Apache-2.0
"""make dist, and the configure script that it adds."""

import shlex

import pytest

from support.installed import JOBS, files_under, run
from support.process import find_program


@pytest.fixture
def source(tarball, tmp_path):
    run("tar", "-xf", tarball, cwd=tmp_path)
    return tmp_path / tarball.name.removesuffix(".tar.gz")


def other_apxs(directory, variable, value):
    """That of an httpd which differs from the machine's in one thing."""
    apxs = directory / "other-apxs"
    apxs.write_text(
        f'#!/bin/sh\n[ "$*" = "-q {variable}" ] && echo {value} && exit\n'
        f'exec {shlex.quote(find_program("apxs"))} "$@"\n'
    )
    apxs.chmod(0o755)
    return apxs


def test_a_commit_gives_the_same_tarball_again(clone, tarball, tmp_path):
    run("sh", "-c", 'umask 077 && make dist BUILD="$0"', tmp_path, cwd=clone)
    assert (tmp_path / tarball.name).read_bytes() == tarball.read_bytes()


def test_configure_make_install(source, tmp_path, root):
    apxs = other_apxs(tmp_path, "LIBEXECDIR", "/opt/httpd/modules")
    before = files_under(source)
    run(
        "./configure",
        f"--with-apxs={apxs}",
        "--prefix=/opt/aka",
        "CFLAGS=-O0",
        cwd=source,
    )
    assert files_under(source) - before == {
        "/config.mk",
        "/config.log",
        "/config.status",
    }

    assert " -O0 " in run("make", JOBS, "install", f"DESTDIR={root}", cwd=source)
    assert files_under(root) >= {
        "/opt/httpd/modules/mod_adaptive_keepalive.so",
        "/opt/aka/bin/akactl",
        "/opt/aka/share/doc/adaptive-keepalive/examples/envvars",
    }
    version = run(root / "opt/aka/bin/akactl", "--version").split()[1]
    assert source.name == f"adaptive-keepalive-{version}"


def test_configure_names_what_is_lacking(source, tmp_path):
    old_apxs = other_apxs(tmp_path, "HTTPD_VERSION", "2.4.48")
    for option, message in {
        "--with-apxs=/no/apxs": "/no/apxs does not lead to httpd",
        f"--with-apxs={old_apxs}": "2.4.48 is too old; the module needs 2.4.49",
        "CC=musl-gcc": "cannot find openssl/ssl.h; install",
    }.items():
        with pytest.raises(RuntimeError, match=message):
            run("./configure", option, cwd=source)
