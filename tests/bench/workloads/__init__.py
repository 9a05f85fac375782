# SPDX-License-Identifier: Apache-2.0
"""Every benchmark, by the name that `make bench WORKLOAD=name` takes."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.progress import Progress
from bench.report import Report
from bench.settings import Settings
from bench.wordpress.workload import wordpress
from bench.workloads import (
    api,
    browsing,
    flash,
    held,
    httperf,
    memory,
    mirror,
    other_servers,
    overhead,
    paper,
    scaling,
    sharing,
)
from support import link


@dataclass(frozen=True)
class Workload:
    summary: str
    measure: Callable[[Settings, Progress], Report]
    #: Gives a reason when this machine cannot run it.
    obstacle: Callable[[], str | None] = lambda: None


WORKLOADS = {
    "wordpress": Workload(
        "real browsers on WordPress, with 12 workers", wordpress, link.unavailable
    ),
    "crush": Workload("320 users on 8 and on 32 workers", sharing.CRUSH),
    "real-site": Workload(
        "75 users with six connections each, on 32 mod_php workers", sharing.REAL_SITE
    ),
    "small-pool": Workload("the same on 8 workers", sharing.SMALL_POOL),
    "slow-tail": Workload(
        "the same on 32, and 8% of pages take 3 s", sharing.SLOW_TAIL
    ),
    "rough": Workload(
        "40 users on 14 workers: slow pages, Safari, silent connections", sharing.ROUGH
    ),
    "ten-times": Workload("3,200 users on 32 workers", sharing.ten_times),
    **{
        f"{name}-link": Workload(
            f"{name}, over a link with real delay", scenario, link.unavailable
        )
        for name, scenario in {**sharing.OVER_LINK, "busy": browsing.BUSY_LINK}.items()
    },
    "held": Workload("the memory of a held connection, beside event", held.held),
    "memory": Workload(
        "16 MB pages on Debian's pool, with a budget of 350M", memory.STEADY
    ),
    "memory-burst": Workload(
        "120 requests at once for 60 MB pages, with 700M", memory.BURST
    ),
    "memory-growth": Workload(
        "pages grow from 16 to 60 MB, and shrink again", memory.growth
    ),
    "quiet": Workload("20 users on 32 workers", browsing.QUIET),
    "busy": Workload("75 users on 32 workers", browsing.BUSY),
    "overload": Workload("150 users on 32 workers", browsing.OVERLOAD),
    "far": Workload("75 users on slow paths", browsing.FAR),
    "mixed": Workload("near and far users, Safari and scripts", browsing.MIXED),
    "flash": Workload("20 users, suddenly 150, then 20 again", flash.flash),
    "debian-pool": Workload(
        "400 users on 150 workers forked on demand", browsing.DEBIAN_POOL
    ),
    "event": Workload("150 users on the event MPM's 32 threads", browsing.EVENT),
    "balancer": Workload("150 users behind HAProxy", browsing.BALANCER),
    "balancer-unshared": Workload(
        "the same, with a connection to httpd for each user", browsing.BALANCER_UNSHARED
    ),
    "varied-busy": Workload(
        "busy, with another seed, pool and timing", browsing.VARIED_BUSY
    ),
    "varied-overload": Workload("overload, likewise", browsing.VARIED_OVERLOAD),
    "varied-crush": Workload("crush, likewise", browsing.VARIED_CRUSH),
    "httperf": Workload("httperf's sessions, as a cross-check", httperf.httperf),
    "paper": Workload(
        "knee beside fixed timeouts, 1200 users on 512 workers", paper.small_files
    ),
    "paper-large": Workload("the same, with large files", paper.large_files),
    "api": Workload("40 scripts that never pause, on 32 threads with TLS", api.api),
    "wrk": Workload(
        "the cost in throughput when the CPU is the limit", overhead.overhead
    ),
    "scaling": Workload("work and wake-ups at 32 and 5,000 workers", scaling.scaling),
    "mirror": Workload("20,000 connections on worker and event", mirror.mirror),
    "other-servers": Workload(
        "Starman, civetweb and cpp-httplib under the shim", other_servers.other_servers
    ),
}

#: Workloads so light that two cores carry each group at once.
SIDE_BY_SIDE = (
    ("real-site-link", "small-pool-link"),
    ("slow-tail-link", "rough-link"),
    ("quiet", "busy"),
    ("far", "mixed"),
    ("event", "balancer"),
    ("balancer-unshared", "other-servers"),
)
