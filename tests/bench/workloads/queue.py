# SPDX-License-Identifier: Apache-2.0
"""A pool that is full of running requests, and the visitors who come meanwhile."""

from collections.abc import Iterator

from bench.crowd import php
from bench.report import Check
from bench.run import Load
from bench.scenario import Scenario
from bench.targets import Runs, Target, no_failures, ours, versus
from bench.testbed import DEBIAN_POOL, Testbed
from bench.workloads.gateway import HEADLINE

_POOL = Testbed(workers=16, php=True)
_ALL = "auto stock nginx event"

# The site has ordinary traffic first. Visitors stop coming some time before the
# end, so that the last of them can show how long they wait.
_FLOOD_S, _LAST_VISITOR_S, _END_S = 4, 22, 32
_MEASURED_S = (_FLOOD_S + 4, _LAST_VISITOR_S)

# Each loads a script and eight files on one connection, and then closes it, so
# that stock loses nothing to idle connections.
_VISITORS = {
    "users": 44,
    "pages": 1,
    "objects": "9,9",
    "page_path": php(ms=50),
    "closing": "oracle",
    "ramp": _LAST_VISITOR_S,
    "warmup": 0,
    "duration": _END_S,
}
_SLOW_SCRIPT = php("search.php", ms=1000)
ALWAYS_NEW = 60_000
# Ahead by more than chance, since two stalled servers show the same times.
_AHEAD = 0.9


def flood(users: int, path: str, start_s: float = _FLOOD_S, **options: object) -> Load:
    """Clients with Chrome's headers that ask again as soon as they are answered."""
    return {
        "users": 0,
        "surge_users": users,
        "surge": f"{start_s},600",
        "objects": "1,1",
        "path": path,
        "think": 0,
        "safari_share": 0,
        "closing": "oracle",
        **options,
    }


def _scene(
    others: dict[str, Load], *targets: Target, over_stock: float = _AHEAD
) -> Scenario:
    limits = {"stock": over_stock, "nginx": _AHEAD, "event": _AHEAD}
    ahead = [versus("auto", "page time", "≤", n, name) for name, n in limits.items()]
    return Scenario(
        [_ALL], _VISITORS, [*targets, *ahead], _POOL, others=others, begun_s=_MEASURED_S
    )


SCRAPERS = _scene(
    {"scrapers": flood(48, _SLOW_SCRIPT, addresses=ALWAYS_NEW)}, over_stock=0.5
)

_CRAWLED_PER_S = 24


def _probe_within(probe: str, statistic: str, limit_ms: float) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        for run in ours(runs):
            # One that was never answered has no time in the statistics.
            waiting = run.others[probe]["unfinished_pages"]
            value = None if waiting else run.page_ms(statistic, probe)
            yield Check(
                f"{run.name}: {statistic} ms of a {probe}", value, "≤", limit_ms
            )

    return target


def _probe(path: str) -> Load:
    """Single requests from nearby, while the visitors are measured."""
    start_s, end_s = _MEASURED_S
    return flood(20, path, start_s, surge_ramp=end_s - start_s - 4, pages=1, rtt=0)


CRAWLERS = _scene(
    {
        # They keep their pace, however long an answer takes.
        "crawlers": flood(
            _CRAWLED_PER_S * (_END_S - _FLOOD_S),
            _SLOW_SCRIPT,
            surge_ramp=_END_S - _FLOOD_S,
            pages=1,
            addresses=60,
        ),
        "script": _probe(php(ms=50)),
    },
    _probe_within("script", "median", 500),
)

# As on WordPress, a search differs from a page only by a name in its query.
SEARCH = _scene({"search": flood(40, php(s="*", ms=1000), addresses=2, closing="lazy")})

STUCK = _scene(
    {
        "stuck": flood(
            40,
            php("store.php", ms=600_000),
            script_share=1,
            patience=2000,
            think=3000,
            surge_ramp=5,
        ),
        "script": _probe(php(ms=50)),
    },
    _probe_within("script", "max", 2000),
)

_NEW_PATH = php("page.php/*", ms=500)
_KNOWN_FILE = "/files/5000.bin"

DISGUISED = Scenario(
    [_ALL],
    {**_VISITORS, "page_path": _NEW_PATH, "path": _KNOWN_FILE},
    [
        versus("auto", "page time", "≤", 1.2, "stock"),
        _probe_within("file", "max", 200),
    ],
    _POOL,
    others={
        "flood": flood(48, _NEW_PATH, addresses=ALWAYS_NEW),
        "file": _probe(_KNOWN_FILE),
    },
    begun_s=_MEASURED_S,
)

HEADLINE_FLOOD = Scenario(
    ["auto nginx", "stock off"],
    {**HEADLINE.load, "warmup": 0, "duration": 35},
    [
        versus("auto", "page time", "≤", _AHEAD, name)
        for name in ("stock", "off", "nginx")
    ],
    DEBIAN_POOL,
    others={"crawlers": flood(300, php("search.php", ms=3000), addresses=ALWAYS_NEW)},
    # httpd and php-fpm take ten seconds to fork their pools.
    begun_s=(14, 26),
)

_FIXED_POOLS = ("stock@2", "stock@4", "stock@8", "stock")


def best_fixed_pool(runs: Runs) -> str | None:
    present = [name for name in _FIXED_POOLS if name in runs]
    return max(present, key=lambda name: runs[name].rate, default=None)


def _near_best_fixed_pool(runs: Runs) -> Iterator[Check]:
    if best := best_fixed_pool(runs):
        yield from versus("auto", "throughput", "≥", 0.95, best)(runs)
        yield from versus("auto", "peak memory", "≤", 2, best)(runs)


CPU_FLOOD = Scenario(
    # One at a time, because each takes all the CPU there is.
    ["stock", "stock@8", "stock@4", "auto", "stock@2", "nginx"],
    flood(100, php(work=200, mb=16), 0, rtt=0, warmup=4, duration=7),
    [_near_best_fixed_pool],
    DEBIAN_POOL,
    [no_failures],
    sample_memory=True,
)
