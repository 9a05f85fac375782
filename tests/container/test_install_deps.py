# SPDX-License-Identifier: Apache-2.0
"""`make demo` and `make test` install packages on a machine that has a live httpd."""

import shutil

from support import build

ENABLED = "ls /etc/apache2/*-enabled"
#: Each would turn something on. mod_php would also change the MPM from event.
PACKAGES = "libapache2-mod-php libapache2-mod-qos javascript-common"


def test_the_machines_httpd_keeps_its_modules(debian, tmp_path):
    system = debian.copy_to(tmp_path / "system")
    system.add(build.ROOT / "scripts", "/scripts")
    (system / "scripts/packages/sample.txt").write_text(PACKAGES.replace(" ", "\n"))
    system.run("apt-get update; apt-get install -y --no-install-recommends apache2")
    before = system.run(ENABLED)
    assert "mpm_event.load" in before

    system.run(f"/scripts/install-deps sample; dpkg --status {PACKAGES}")
    assert system.run(ENABLED) == before

    # An upgrade of a package runs the same script.
    system.run("dpkg-reconfigure libapache2-mod-qos; apachectl configtest")
    assert system.run(ENABLED) == before
    shutil.rmtree(system.root)
