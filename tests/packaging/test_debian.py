# SPDX-License-Identifier: Apache-2.0
"""The Debian packages, unpacked into a private root: the machine stays as it is."""

import re

import pytest

from support.confinement import check_serves_php
from support.installed import (
    JOBS,
    POLICY,
    check_at_work,
    files_under,
    public_directory,
    run,
    stock_httpd,
)

MODULE_PACKAGE = "libapache2-mod-adaptive-keepalive"


@pytest.fixture(scope="module")
def built(tarball, tmp_path_factory):
    """The directory that dpkg-buildpackage has filled."""
    directory = tmp_path_factory.mktemp("debian")
    run("tar", "-xf", tarball, cwd=directory)
    (source,) = directory.iterdir()
    run("dpkg-buildpackage", "--no-sign", JOBS, cwd=source, DEB_BUILD_OPTIONS="nocheck")
    return directory


def package(directory, name):
    (path,) = directory.glob(f"{name}_*.deb")
    return path


@pytest.fixture(scope="module")
def system(built):
    """Our packages, and Debian's apache2 for its a2enmod and its envvars."""
    with public_directory() as directory:
        run("apt-get", "download", "apache2", cwd=directory)
        ours = [package(built, name) for name in (MODULE_PACKAGE, "libaka", "akactl")]
        for path in (package(directory, "apache2"), *ours):
            run("dpkg-deb", "--extract", path, directory / "root")
        yield directory / "root"


def test_lintian_has_nothing_to_say(built):
    (changes,) = built.glob("*.changes")
    run("lintian", "--allow-root", "--fail-on=error,warning,override", changes)


def test_the_version_is_the_products(built, tarball):
    version = run("dpkg-deb", "--field", package(built, "akactl"), "Version").strip()
    assert tarball.name == f"adaptive-keepalive-{version}.tar.gz"


def test_only_the_module_needs_httpd(built):
    def depends(name):
        return run("dpkg-deb", "--field", package(built, name), "Depends")

    assert "apache2-api-" in depends(MODULE_PACKAGE)
    assert "apache2-bin (>= 2.4.49)" in depends(MODULE_PACKAGE)
    assert "libssl" in depends(MODULE_PACKAGE)
    assert "libssl" not in depends("libaka") + depends("akactl")
    assert "libnghttp2" in depends(MODULE_PACKAGE)
    assert "libnghttp2" not in depends("libaka") + depends("akactl")
    assert "apache2" not in depends("libaka") + depends("akactl")


def test_after_a2enmod_it_serves_php(serve, system, confinement):
    etc = system / "etc/apache2"
    run(
        system / "usr/sbin/a2enmod",
        "adaptive_keepalive",
        APACHE_CONFDIR=etc,
        APACHE_STATE_DIRECTORY=system / "var/lib/apache2",
    )
    enabled = etc / "mods-enabled"
    assert files_under(enabled) == {
        "/adaptive_keepalive.load",
        "/adaptive_keepalive.conf",
    }

    load = (
        (enabled / "adaptive_keepalive.load").read_text().replace(" /", f" {system}/")
    )
    config = f"{load}\nInclude {enabled}/*.conf"
    server = confinement.start(serve, "stock", modules=["authz_host"], config=config)
    check_serves_php(server, confinement, system / "usr/bin/akactl")


def test_the_envvars_line_turns_the_shim_on(system):
    triplet = run("dpkg-architecture", "-qDEB_HOST_MULTIARCH").strip()
    env = {"LD_LIBRARY_PATH": f"{system}/usr/lib/{triplet}", "AKA_POLICY": POLICY}
    script = f'. {system}/usr/share/doc/libaka/examples/envvars && exec "$@"'
    prefix = ["env", *(f"{k}={v}" for k, v in env.items()), "sh", "-c", script, "sh"]
    with stock_httpd(prefix=prefix) as server:
        check_at_work(server, system / "usr/bin/akactl", "shim")


def test_systemd_understands_the_drop_in(system, tmp_path):
    example = system / "usr/share/doc/libaka/examples/systemd-libaka.conf"
    with_options = re.sub(
        "^#Environment", "Environment", example.read_text(), flags=re.M
    )
    (tmp_path / "aka.service").write_text("[Service]\nExecStart=/bin/true\n")
    (tmp_path / "aka.service.d").mkdir()
    (tmp_path / "aka.service.d/libaka.conf").write_text(with_options)
    dump = run(
        "systemd-analyze", "verify", tmp_path / "aka.service", SYSTEMD_LOG_LEVEL="debug"
    )
    assert "Environment: LD_PRELOAD=libaka.so\n" in dump
    assert "Environment: AKA_PROTECT=private 198.51.100.0/24\n" in dump
