"""Every benchmark, by the name that `make bench WORKLOAD=name` takes."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.progress import Progress
from bench.report import Report
from bench.settings import Settings
from bench.workloads import browsing, flash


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
}
