# SPDX-License-Identifier: Apache-2.0
"""Crawlers walk real WordPress and MediaWiki, which share a server and a MariaDB."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

from bench.contenders import AUTO_VARIANTS
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.run import Load
from bench.scenario import Scenario
from bench.settings import Settings
from bench.summary import median_ms
from bench.targets import Runs, ours
from bench.testbed import DEBIAN_POOL
from bench.wordpress import wiki
from bench.wordpress.blog import blog
from bench.workloads.floods import ONE_REQUEST, WORDS, Timeline, near_quiet, within
from bench.workloads.queue import flood

# httpd and php-fpm take ten seconds to fork their pools.
_TIMELINE = Timeline(quiet=(3, 7), flooded=(17, 25), end=42)

_BLOG, _WIKI = "blog.test", "wiki.test"
_POSTS = 60
_CRAWLERS_A_NETWORK = 150
_PAUSE_MS = 1000

_BLOG_ARTICLES = [f"{_BLOG}/post-{number}/" for number in range(_POSTS)]
_WIKI_ARTICLES = [f"{_WIKI}/wiki/{word}" for word in WORDS]
_CSS = f"{_BLOG}/wp-includes/css/dist/block-library/style.min.css"
_ADMIN = f"{_BLOG}/wp-admin/edit.php"
_CRAWLED = [
    path
    for number, word in enumerate(WORDS)
    for revision in [2 + number * wiki.REVISIONS]
    for path in (
        f"{_WIKI}/index.php?title={word}&diff={revision + 2}&oldid={revision}",
        f"{_WIKI}/index.php?title={word}&oldid={revision + 1}",
        f"{_WIKI}/index.php?title={word}&action=history",
        f"{_WIKI}/index.php?title=Special:Log&page={word}",
        f"{_WIKI}/index.php?search={word}&fulltext=1",
        f"{_WIKI}/wiki/Special:WhatLinksHere/{word}",
        f"{_BLOG}/?s={word}",
        f"{_BLOG}/?s=photo&paged={number % 5 + 2}",
        f"{_BLOG}/tag/tag-{number % 10}/",
        f"{_BLOG}/2020/{number % 12 + 1:02}/",
    )
]

#: The visitors beside the blog's readers, who are the measured crowd.
_PAGES = ("wiki article", "wp-admin")
_FILE = "CSS file"


def _crawlers(network: str) -> Load:
    return {
        **flood(_CRAWLERS_A_NETWORK, "/", _TIMELINE.flood_begins, think=_PAUSE_MS),
        **ONE_REQUEST,
        "page_path": " ".join(_CRAWLED),
        "source": f"{network}.1",
    }


# It fills PHP's and the wiki's caches before the quiet time is measured.
_WARMING = {
    **flood(2, "/", surge=f"0,{_TIMELINE.quiet[0] - 0.5}", surge_ramp=0),
    **ONE_REQUEST,
    "page_path": " ".join([*_WIKI_ARTICLES, *_BLOG_ARTICLES[:5]]),
}


def _ahead_of_nginx(runs: Runs) -> Iterator[Check]:
    for run in ours(runs) if "nginx" in runs else ():
        for crowd in (None, *_PAGES):
            times = (each.page_ms(other=crowd) for each in (runs["nginx"], run))
            what = f"{run.name}: nginx's {crowd or 'page'} time over ours"
            yield Check(what, ratio(*times), "≥", 10)


def _blames_the_crawlers(runs: Runs) -> Iterator[Check]:
    for run in ours(runs):
        named = set((run.state or {}).get("finding", "").split())
        networks = {name for name in named if name.startswith("127.20.")}
        victims = {n for n in named - networks if n.startswith("127.") or "wp-" in n}
        yield Check(f"{run.name}: crawlers' networks blamed", len(networks), "≥", 2)
        yield Check(f"{run.name}: visitors blamed", len(victims), "≤", 0)


def _table(timeline: Timeline, runs: Runs) -> list[list[str]]:
    def times(name: str, key: str) -> list[str]:
        others = [runs[name].others[crowd] for crowd in (*_PAGES, _FILE)]
        return [median_ms(crowd[key]) for crowd in (runs[name].crowd, *others)]

    first = next(iter(runs))
    return [
        ["Median ms", "Post", "Wiki article", "wp-admin", "CSS", "Crawled/s", "MiB"],
        [f"{first}, before the crawl", *times(first, "quiet_ms"), "", ""],
        *(
            [
                name,
                *times(name, "page_ms"),
                f"{timeline.flood_rate(run):.1f}",
                f"{run.peak_mib:,.0f}",
            ]
            for name, run in runs.items()
        ),
    ]


@contextlib.contextmanager
def _installed(timeline: Timeline) -> Iterator[Scenario]:
    with blog(f"https://{_BLOG}", _POSTS) as made:
        hosts = {
            _BLOG: made.docroot,
            _WIKI: wiki.install(made, f"https://{_WIKI}", WORDS),
        }
        editor = {"addresses": 1, "header": f"Cookie: {made.editor_cookies}"}
        scenario = timeline.scenario(
            # One at a time, because each takes all the CPU there is.
            f"{AUTO_VARIANTS} stock nginx event".split(),
            timeline.visitors(1.5, _BLOG_ARTICLES),
            {
                _PAGES[0]: timeline.visitors(1.5, _WIKI_ARTICLES),
                _PAGES[1]: timeline.visitors(1, [_ADMIN], **editor),
                _FILE: timeline.visitors(2, [_CSS]),
                "warming": _WARMING,
                "crawlers": _crawlers("127.20.1"),
                "more crawlers": _crawlers("127.20.2"),
            },
            [
                *(near_quiet(5, crowd) for crowd in (None, *_PAGES)),
                _ahead_of_nginx,
                _blames_the_crawlers,
                within(100, _FILE),
                timeline.flood_served,
            ],
            dataclasses.replace(DEBIAN_POOL, hosts=hosts),
        )
        yield dataclasses.replace(
            scenario, sample_memory=True, table=functools.partial(_table, timeline)
        )


def crawl(settings: Settings, progress: Progress) -> Report:
    """With --duration, visitors are measured for that long."""
    start, end = _TIMELINE.flooded
    more = round(settings.seconds("duration", end - start)) - (end - start)
    timeline = Timeline(_TIMELINE.quiet, (start, end + more), _TIMELINE.end + more)
    load = {name: value for name, value in settings.load.items() if name != "duration"}
    progress.show("installing WordPress and MediaWiki")
    with _installed(timeline) as scenario:
        return scenario(dataclasses.replace(settings, load=load), progress)
