# SPDX-License-Identifier: Apache-2.0
"""apt installs this commit's packages over the last release's, which is running."""

import json
import shutil

import pytest

from support import build
from support.client import Client
from support.installed import OLD_COMMIT, OLD_VERSION, POLICY, VERSION, run
from support.process import wait_for

CONF = "/etc/apache2/mods-available/adaptive_keepalive.conf"


@pytest.fixture(scope="module")
def packages(stages):
    """Built in the Dockerfile's first stage, which has all that it takes."""
    builder = stages["build"]
    for name, commit in (("old", OLD_COMMIT), ("new", "HEAD")):
        source = builder / f"/packages/{name}/source"
        run("git", "clone", "--quiet", build.ROOT.as_uri(), source)
        run("git", "checkout", "--quiet", commit, cwd=source)
        builder.run(f"""
            cd /packages/{name}/source
            DEB_BUILD_OPTIONS='nocheck noautodbgsym' dpkg-buildpackage \
                --build=binary --no-sign --build-profiles=nocheck --no-check-builddeps
        """)
        shutil.rmtree(source)
    return builder / "/packages"


@pytest.fixture
def system(base, packages, tmp_path):
    system = base.copy_to(tmp_path / "system")
    system.add(packages, "/packages")
    system.add_https()
    system.run("""
        apt-get install -y /packages/old/*.deb
        a2enmod adaptive_keepalive http2
    """)
    yield system
    shutil.rmtree(system.root)


@pytest.mark.parametrize("edited", [False, True], ids=["as-shipped", "edited"])
def test_apt_upgrades_a_running_server(system, link, edited):
    if edited:
        old = (system / CONF).read_text()
        (system / CONF).write_text(old.replace("#AdaptiveKeep", "AdaptiveKeep"))
    before = (system / CONF).read_text()
    command = ("apache2-foreground", "-c", f"AdaptiveKeepAlivePolicy {POLICY}")

    def visit_and_be_closed():
        with link.as_client(), Client((link.server_address, 80)) as browser:
            assert browser.request("/hello-world/").body == b"a post"
            browser.wait_closed()

    with system.start(
        link.server_prefix, *command, "-c", "KeepAliveTimeout 60"
    ) as host:

        def version():
            return json.loads(host.execute("akactl", "status", "--json"))["version"]

        assert version() == OLD_VERSION
        keep = "-o Dpkg::Options::=--force-confold" if edited else ""
        host.execute("sh", "-c", f"apt-get install -y {keep} /packages/new/*.deb")
        visit_and_be_closed()

        host.execute("apachectl", "graceful")
        host.await_start(2)
        visit_and_be_closed()
        assert version() == VERSION

    assert "exit signal" not in host.output.read_text()
    shipped = run("git", "show", "HEAD:conf/adaptive_keepalive.conf", cwd=build.ROOT)
    assert (system / CONF).read_text() == (before if edited else shipped)


def test_an_h2_that_did_nothing_takes_effect_at_the_restart(system, link):
    with system.start(link.server_prefix, "apache2-foreground") as host:
        host.execute("sh", "-c", "apt-get install -y /packages/new/*.deb")
        assert host.get_https("/hello-world/") == ("a post", "1.1")

        host.execute("apachectl", "graceful")
        host.await_start(2)
        wait_for(lambda: host.get_https("/hello-world/") == ("a post", "2"), "HTTP/2")
