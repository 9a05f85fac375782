# SPDX-License-Identifier: Apache-2.0
"""The RPM packages, built by Debian's rpmbuild and run in Debian's httpd."""

import pytest

from support.installed import POLICY, check_at_work, public_directory, run, stock_httpd
from support.process import find_program

MODULE_PACKAGE = "mod_adaptive_keepalive"

# What Fedora's httpd-devel and its build macros would define.
MACROS = {
    "_httpd_apxs": find_program("apxs"),
    "_httpd_mmn": "20120211x8664",
    "_httpd_moddir": "/usr/lib64/httpd/modules",
    "_httpd_confdir": "/etc/httpd/conf.d",
    "_httpd_modconfdir": "/etc/httpd/conf.modules.d",
    "_libdir": "/usr/lib64",
}


@pytest.fixture(scope="module")
def packages(tarball, tmp_path_factory):
    top = tmp_path_factory.mktemp("rpm")
    macros = MACROS | {"_topdir": top, "_dbpath": top / "db"}
    defines = [f"--define={name} {value}" for name, value in macros.items()]
    # rpm knows nothing of the Debian packages that meet BuildRequires.
    run("rpmbuild", "-tb", "--nodeps", "--nocheck", *defines, tarball)
    return {path.name.rsplit("-", 2)[0]: path for path in top.glob("RPMS/*/*.rpm")}


@pytest.fixture(scope="module")
def system(packages):
    with public_directory() as root:
        for path in packages.values():
            run("sh", "-c", 'rpm2archive - <"$0" | tar -xz', path, cwd=root)
        yield root


def query(package, *options):
    return run("rpm", "--query", "--package", *options, package)


def test_the_version_is_the_products(packages, system):
    version = run(system / "usr/bin/akactl", "--version").split()[1]
    assert {
        name: query(path, "--queryformat=%{VERSION}") for name, path in packages.items()
    } == dict.fromkeys([MODULE_PACKAGE, "libaka", "akactl"], version)


def test_only_the_module_needs_httpd(packages):
    needs = {name: query(path, "--requires") for name, path in packages.items()}
    assert [name for name in needs if "httpd-mmn" in needs[name]] == [MODULE_PACKAGE]
    assert all("libc.so.6" in text for text in needs.values())


def test_uncommenting_one_line_turns_the_module_on(system):
    etc = system / "etc/httpd"
    line = (etc / "conf.modules.d/10-adaptive_keepalive.conf").read_text()
    assert line.startswith("#LoadModule ")
    config = f"""
        {line[1:].replace(" modules/", f" {system}/usr/lib64/httpd/modules/")}
        Include {etc}/conf.d/*.conf
        AdaptiveKeepAlivePolicy {POLICY}
    """
    with stock_httpd(modules=["authz_host"], config=config) as server:
        check_at_work(server, system / "usr/bin/akactl", "module")


def test_the_shim_runs(system):
    env = {"LD_PRELOAD": f"{system}/usr/lib64/libaka.so", "AKA_POLICY": POLICY}
    with stock_httpd(env=env) as server:
        check_at_work(server, system / "usr/bin/akactl", "shim")
