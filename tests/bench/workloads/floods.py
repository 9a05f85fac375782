# SPDX-License-Identifier: Apache-2.0
"""Floods with the URLs of real sites, and the visitors who come meanwhile.

index.php has what each URL costs.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

from bench.contenders import AUTO_VARIANTS
from bench.report import Check, ratio
from bench.run import Load, Run
from bench.scenario import Scenario
from bench.summary import median_ms
from bench.targets import Runs, Target, no_failures, ours, stock_for, variants_in_effect
from bench.testbed import DEBIAN_POOL, Testbed
from bench.workloads.queue import ALWAYS_NEW, flood

WORDS = [
    "Amber",
    "Basalt",
    "Cedar",
    "Delta",
    "Ember",
    "Fjord",
    "Granite",
    "Harbour",
    "Island",
    "Juniper",
    "Kelp",
    "Lagoon",
    "Meadow",
    "Nettle",
    "Orchard",
    "Prairie",
    "Quartz",
    "River",
    "Summit",
    "Tundra",
]

#: A browser nearby that asks for one thing, and closes the connection. So stock
#: loses nothing to idle connections, and no round trip hides a wait.
ONE_REQUEST = {
    "objects": "1,1",
    "rtt": 0,
    "closing": "oracle",
    "safari_share": 0,
    "http2": True,
}


@dataclasses.dataclass(frozen=True)
class Timeline:
    """In seconds. Visitors come before the flood too, which gives their quiet time."""

    quiet: tuple[int, int]
    #: Visitors who come in this span are measured. It ends with the last of them.
    flooded: tuple[int, int]
    #: By then they have shown how long they wait.
    end: int

    @property
    def flood_begins(self) -> int:
        return self.quiet[1] + 1

    def visitors(self, per_s: float, paths: Sequence[str], **options: object) -> Load:
        """They come at their own pace, however long an answer takes."""
        return {
            **ONE_REQUEST,
            "users": round(per_s * self.flooded[1]),
            "pages": 1,
            "page_path": " ".join(paths),
            "ramp": self.flooded[1],
            "warmup": 0,
            "duration": self.end,
            "list_pages": True,
            **options,
        }

    def flood_rate(self, run: Run) -> float:
        """The flood's pages a second, while visitors are measured."""
        start, end = self.flooded
        floods = [crowd for crowd in run.others.values() if "quiet_ms" not in crowd]
        return sum(sum(f["pages_each_s"][start:end]) for f in floods) / (end - start)

    def flood_served(self, runs: Runs) -> Iterator[Check]:
        for run in ours(runs) if "stock" in runs else ():
            stock = stock_for(run, runs)
            share = ratio(self.flood_rate(run), self.flood_rate(stock))
            what = f"{run.name}: the flood's rate over {stock.name}"
            yield Check(what, share, "≥", 0.9)

    def scenario(
        self,
        batches: Sequence[str],
        load: Load,
        others: Mapping[str, Load],
        targets: Sequence[Target],
        testbed: Testbed,
    ) -> Scenario:
        return Scenario(
            batches,
            load,
            targets,
            testbed,
            [no_failures, variants_in_effect],
            others,
            begun_s=self.flooded,
            quiet_s=self.quiet,
            restart_s=self.flooded[0] + 1,
        )


def near_quiet(limit: float, crowd: str | None = None) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        for run in ours(runs):
            quiet = (run.others[crowd] if crowd else run.crowd)["quiet_ms"]
            value = quiet and ratio(run.page_ms(other=crowd), quiet["median"])
            what = f"{run.name}: {crowd or 'page'} time over quiet"
            yield Check(what, value, "≤", limit)

    return target


def within(limit_ms: float, crowd: str | None = None) -> Target:
    def target(runs: Runs) -> Iterator[Check]:
        for run in ours(runs):
            what = f"{run.name}: {crowd or 'page'} ms"
            yield Check(what, run.page_ms(other=crowd), "≤", limit_ms)

    return target


_TIMELINE = Timeline(quiet=(1, 5), flooded=(15, 23), end=34)
_SITE = Testbed(php=True, hosts={"site.test": None, "hung.test": None})
_PATIENCE_MS = 10_000
_VISITORS_PER_S = 4
_USUAL_TARGETS = (near_quiet(2), _TIMELINE.flood_served)


def _urls(*patterns: str, host: str = "site.test") -> list[str]:
    """Each pattern with each word in place of {}."""
    return [host + pattern.format(word) for pattern in patterns for word in WORDS]


def _flood(per_s: int, paths: Sequence[str], **options: object) -> Load:
    """Each request is from a new address, and is given up after ten seconds."""
    span_s = _TIMELINE.end - _TIMELINE.flood_begins
    return {
        **flood(per_s * span_s, "/", _TIMELINE.flood_begins, surge_ramp=span_s),
        **ONE_REQUEST,
        "page_path": " ".join(paths),
        "pages": 1,
        "addresses": ALWAYS_NEW,
        "patience": _PATIENCE_MS,
        **options,
    }


def _table(runs: Runs) -> list[list[str]]:
    return [
        ["Server", "Quiet ms", "Flooded ms", "p90", "Flood's pages/s", "Machine CPU"],
        *(
            [
                run.name,
                median_ms(run.crowd["quiet_ms"]),
                median_ms(run.crowd["page_ms"]),
                f"{run.page_ms('p90'):,.0f}",
                f"{_TIMELINE.flood_rate(run):.1f}",
                f"{run.machine_cpu:.0%}",
            ]
            for run in runs.values()
        ),
    ]


def _scene(
    visitors: Load,
    flooders: Load,
    targets: Sequence[Target] = _USUAL_TARGETS,
    testbed: Testbed = _SITE,
) -> Scenario:
    batches = [f"{AUTO_VARIANTS} stock stock+restart nginx event"]
    scene = _TIMELINE.scenario(batches, visitors, {"flood": flooders}, targets, testbed)
    return dataclasses.replace(scene, table=_table)


def _visitors(*patterns: str, **options: object) -> Load:
    return _TIMELINE.visitors(_VISITORS_PER_S, _urls(*patterns), **options)


_FILTERS = [f"filter_{name}={{0}}" for name in ("colour", "size", "brand", "price")]
_LISTS = [
    "/shop/?" + "&".join(chosen)
    for count in range(1, len(_FILTERS) + 1)
    for chosen in itertools.combinations(_FILTERS, count)
]

# Each flood comes at 1.5 times the rate that the 32 workers can serve.
SHOP = _scene(_visitors("/", "/shop/", "/product/{}/"), _flood(48, _urls(*_LISTS)))

_SPECIAL_PAGES = (
    "/index.php?title=Special:RecentChangesLinked&target={}",
    "/index.php?title=Special:Log&page={}",
    "/wiki/Special:WhatLinksHere/{}",
    "/wiki/Special:Contributions/{}",
)
WIKI = _scene(_visitors("/wiki/{}"), _flood(48, _urls(*_SPECIAL_PAGES)))

# Nobody waits for a page of 20 s, so stock serves this flood nothing either.
TENANT = _scene(
    _visitors("/", "/{}/"),
    _flood(8, _urls("/", "/{}/", "/news/{}/", host="hung.test")),
    [near_quiet(2)],
)

CART = _scene(
    _visitors("/?wc-ajax=checkout", cdn=8),
    _flood(24, ["site.test/?wc-ajax=add_to_cart"], addresses=1, cdn=8),
    testbed=dataclasses.replace(
        _SITE,
        modules=["remoteip"],
        config="RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.250.0.0/16",
    ),
)

# Each reader has loaded two pages and their files when the scrapers come.
_READING = {"pages": 0, "ramp": 2, "objects": "5,5", "pause": 0}
SCRAPED = _scene(
    _visitors("/articles/{}/", users=12, think="uniform:1000,2500", **_READING),
    _flood(96, _urls("/articles/{}/")),
)

SMALL_FPM = _scene(
    _visitors("/staff/"),
    _flood(16, _urls("/?s={}")),
    [within(1000), _TIMELINE.flood_served],
    dataclasses.replace(DEBIAN_POOL, fpm_workers=4, hosts=_SITE.hosts),
)
