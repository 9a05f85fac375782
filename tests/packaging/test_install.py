# SPDX-License-Identifier: Apache-2.0
"""make install and make uninstall."""

import re
from pathlib import Path

import pytest

from support import build
from support.confinement import check_serves_php
from support.installed import POLICY, check_at_work, files_under, run, stock_httpd

MODULE = f"{build.httpd_modules_dir()}/mod_adaptive_keepalive.so"
AVAILABLE = "/etc/apache2/mods-available"


def test_a_build_leaves_the_clone_clean(clone):
    assert run("git", "status", "--porcelain", cwd=clone) == ""


def test_uninstall_takes_back_all_that_install_put(clone, root):
    variables = (f"DESTDIR={root}/a b", "prefix=/opt/aka", "modsdir=")
    run("make", "install", *variables, cwd=clone)
    examples = "/opt/aka/share/doc/adaptive-keepalive/examples"
    assert files_under(root / "a b") == {
        MODULE,
        "/opt/aka/bin/akactl",
        "/opt/aka/lib/libaka.so",
        "/opt/aka/share/man/man1/akactl.1",
        "/opt/aka/share/man/man7/libaka.7",
        *(f"{examples}/{path.name}" for path in (clone / "conf").iterdir()),
    }
    for _ in range(2):
        run("make", "uninstall", *variables, cwd=clone)
        assert files_under(root) == set()


@pytest.mark.parametrize("edited", [False, True])
def test_the_operators_settings_are_kept_and_no_link_dangles(clone, root, edited):
    variables = (f"DESTDIR={root}", f"modsdir={AVAILABLE}")
    available = root / AVAILABLE.lstrip("/")
    enabled = available.with_name("mods-enabled")
    run("make", "install", *variables, cwd=clone)
    assert (available / "adaptive_keepalive.load").read_text().split()[-1] == MODULE
    enabled.mkdir()
    for path in available.iterdir():
        (enabled / path.name).symlink_to(path)
    if edited:
        (available / "adaptive_keepalive.conf").write_text("AdaptiveKeepAlive Off\n")
    marker = root / "var/lib/apache2/module/enabled_by_admin/adaptive_keepalive"
    marker.parent.mkdir(parents=True)
    marker.touch()

    run("make", "install", *variables, cwd=clone)
    said = run("make", "--silent", "uninstall", *variables, cwd=clone)
    assert "restart" in said and "KeepAliveTimeout" in said
    kept = {f"{AVAILABLE}/adaptive_keepalive.conf"} if edited else set()
    assert files_under(root) == kept


@pytest.fixture
def installed(clone, root):
    places = (f"PREFIX={root}", f"moduledir={root}/modules", "modsdir=", "LDCONFIG=:")
    run("make", "install", *places, cwd=clone)
    return root


def test_the_installed_module_serves_php(serve, installed, confinement):
    examples = installed / "share/doc/adaptive-keepalive/examples"
    config = f"""
        Include {examples}/adaptive_keepalive.load
        Include {examples}/adaptive_keepalive.conf
    """
    server = confinement.start(serve, "stock", modules=["authz_host"], config=config)
    check_serves_php(server, confinement, installed / "bin/akactl")


def test_the_installed_shim_runs(installed):
    env = {"LD_PRELOAD": f"{installed}/lib/libaka.so", "AKA_POLICY": POLICY}
    with stock_httpd(env=env) as server:
        check_at_work(server, installed / "bin/akactl", "shim")


def test_make_names_what_the_module_lacks(clone, tmp_path):
    def refusal(*variables):
        with pytest.raises(RuntimeError) as failure:
            run("make", "module", f"BUILD={tmp_path}/build", *variables, cwd=clone)
        return str(failure.value)

    assert "(apache2-dev, httpd-devel)" in refusal("APXS=/nonexistent")
    assert "(libssl-dev, openssl-devel)" in refusal("CC=musl-gcc")

    # The last before 2.4.49's.
    magic = Path(build.apxs_query("INCLUDEDIR"), "ap_mmn.h").read_text()
    older = re.sub(r"(define MODULE_MAGIC_NUMBER_MINOR) +\d+", r"\1 105", magic)
    (tmp_path / "ap_mmn.h").write_text(older)
    assert "from 2.4.49 on" in refusal(f"CPPFLAGS=-include {tmp_path}/ap_mmn.h")


def test_the_shim_installs_without_httpd(clone, root):
    targets = ("install-shim", "install-akactl")
    run("make", *targets, f"DESTDIR={root}", "APXS=/nonexistent", cwd=clone)
    assert {"/usr/local/lib/libaka.so", "/usr/local/bin/akactl"} < files_under(root)


def test_the_man_pages_are_sound_and_complete(clone):
    pages = [clone / "man/akactl.1", clone / "man/libaka.7"]
    run("mandoc", "-Tlint", "-Wwarning", *pages)
    akactl, libaka = (run("mandoc", "-Thtml", page) for page in pages)
    shim = clone / "build/libaka.so"
    usage = run(clone / "build/akactl", "--help")
    options = set(re.findall(r"--\w+", usage))
    variables = set(re.findall(r"\bAKA_\w+", run("strings", "--data", shim)))
    assert len(options) >= 5 and len(variables) >= 5
    assert [name for name in options if name not in akactl] == []
    assert [name for name in variables if name not in libaka] == []
