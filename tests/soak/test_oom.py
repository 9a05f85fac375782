# SPDX-License-Identifier: Apache-2.0
"""The default budget against a real OOM killer, in a guest, beside stock httpd."""

import re
from pathlib import Path

import pytest

from support import build, guest
from support.php_pages import PHP_OPTIONS, publish_pages
from support.process import find_program
from support.setups import Server, Setup

CLIENTS = 40
REQUESTS = 200

#: The guest's memory in MB, and what puts the shell under a limit of 512.
LIMITS = {
    "cgroup": (
        1024,
        """
        mount -t cgroup2 cgroup2 /sys/fs/cgroup && cd /sys/fs/cgroup
        echo +memory > cgroup.subtree_control
        mkdir -p site/httpd && echo 512M > site/memory.max
        echo $$ > site/httpd/cgroup.procs
        """,
    ),
    "machine": (640, ""),
}

# The neighbour is a file in memory, which the kernel can neither drop nor kill.
# It grows by 200 MB once the surge is under way.
SCRIPT = """
echo 'nobody:x:65534:65534::/:' > /etc/passwd
{limit}
echo -1000 > /proc/$$/oom_score_adj
(echo 0 > /proc/self/oom_score_adj; exec {httpd} -f {config})
until wget -q -O /dev/null {index} 2>/dev/null; do sleep 1; done
(
    sleep 10
    for step in $(seq 20); do
        dd if=/dev/zero bs=1M count=10 status=none >> /dev/neighbour
        sleep 0.5
    done
) &
{ab} -q -r -l -s 120 -c {clients} -n {requests} '{page}'
wait
echo "neighbour: $(stat -c %s /dev/neighbour)"
grep oom_kill /proc/vmstat
cat {log}
"""


def surge_in_guest(host, limit):
    memory_mb, enter = LIMITS[limit]
    ab = Path(find_program("ab"))
    # Started here only so that it writes its files.
    with Server(
        Setup("prefork", host, gateway=host == "module"),
        workers=150,
        on_demand=True,
        **PHP_OPTIONS,
    ) as server:
        publish_pages(server)
        server.stop()
        modules = re.findall(r'LoadModule \S+ "(.*)"', server.config_path.read_text())
        script = SCRIPT.format(
            limit=enter,
            httpd=build.httpd_program(),
            config=server.config_path,
            index=server.url("/index.html"),
            page=server.url("/page.php?mb=20&ms=1000"),
            ab=ab,
            log=server.error_log_path,
            clients=CLIENTS,
            requests=REQUESTS,
        )
        files = [
            build.httpd_program(),
            ab,
            server.config_path,
            *map(Path, modules),
            *server.docroot.iterdir(),
        ]
        output = guest.run(script, files, memory_mb, 600)
    print(output)
    return {
        name: int(n) for name, n in re.findall(r"(?m)^(\w[\w -]*?):? +(\d+)$", output)
    }


@pytest.mark.parametrize("limit", LIMITS)
def test_nothing_is_killed_where_stock_children_are(limit):
    ours = surge_in_guest("module", limit)
    assert ours["neighbour"] == 200 << 20
    assert ours["oom_kill"] == 0
    assert ours["Complete requests"] == REQUESTS
    assert ours["Failed requests"] == 0
    assert "Non-2xx responses" not in ours
    assert surge_in_guest("stock", limit)["oom_kill"] > 0
