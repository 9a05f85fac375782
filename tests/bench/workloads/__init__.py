"""Every benchmark, by the name that `make bench WORKLOAD=name` takes."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.progress import Progress
from bench.report import Report
from bench.settings import Settings
from bench.workloads import (
    browsing,
    flash,
    httperf,
    mirror,
    other_servers,
    overhead,
    paper,
    scaling,
)
from support import link


@dataclass(frozen=True)
class Workload:
    summary: str
    measure: Callable[[Settings, Progress], Report]
    #: Gives a reason when this machine cannot run it.
    obstacle: Callable[[], str | None] = lambda: None


WORKLOADS = {
    "quiet": Workload("20 users on 32 workers", browsing.QUIET),
    "busy": Workload("75 users on 32 workers", browsing.BUSY),
    "overload": Workload("150 users on 32 workers", browsing.OVERLOAD),
    "crush": Workload("320 users on 32 workers", browsing.CRUSH),
    "far": Workload("75 users on slow paths", browsing.FAR),
    "mixed": Workload("near and far users, Safari and scripts", browsing.MIXED),
    "flash": Workload("20 users, suddenly 150, then 20 again", flash.flash),
    "real-site": Workload("mod_php, and six connections a user", browsing.REAL_SITE),
    "debian-pool": Workload(
        "400 users on 150 workers forked on demand", browsing.DEBIAN_POOL
    ),
    "event": Workload("150 users on the event MPM's 32 threads", browsing.EVENT),
    "balancer": Workload("150 users behind HAProxy", browsing.BALANCER),
    "balancer-unshared": Workload(
        "the same, with a connection to httpd for each user", browsing.BALANCER_UNSHARED
    ),
    "busy-link": Workload(
        "busy, over a link with real delay", browsing.BUSY_LINK, link.unavailable
    ),
    "crush-link": Workload(
        "crush, over a link with real delay", browsing.CRUSH_LINK, link.unavailable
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
    "paper-large": Workload("the same, with large files", paper.LARGE_FILES),
    "wrk": Workload(
        "the cost in throughput when the CPU is the limit", overhead.overhead
    ),
    "scaling": Workload(
        "work and wake-ups at 32, 512 and 5,000 workers", scaling.scaling
    ),
    "mirror": Workload(
        "2,000 and 20,000 connections on worker and event", mirror.mirror
    ),
    "other-servers": Workload(
        "Starman, civetweb and cpp-httplib under the shim", other_servers.other_servers
    ),
}
