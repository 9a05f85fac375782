# SPDX-License-Identifier: Apache-2.0
"""Cold and returning visitors meet each contender in turn.

Besides the usual options, it takes --rounds N and --crowd visitors=NAME.
"""

import dataclasses
import itertools

from bench.contenders import contender
from bench.progress import Progress
from bench.report import Report
from bench.settings import Settings
from bench.wordpress.blog import URL, Blog, blog
from bench.wordpress.report import Rounds, summarise
from bench.wordpress.run import Audience, Run, httpd, run
from bench.wordpress.visitors import visitors
from support.browsers import BROWSERS
from support.link import DelayedLink

_CONTENDERS = ("auto", "ample")

# As many as leave two cores time to spare. The browsers use most of it.
_AUDIENCES = {
    "cold": Audience(
        2 * BROWSERS, "no-store", (3, 7), warmup_s=3, duration_s=20, rounds=3
    ),
    "returning": Audience(
        3 * BROWSERS, "max-age=86400", (6, 12), warmup_s=5, duration_s=22, rounds=2
    ),
}


def wordpress(settings: Settings, progress: Progress) -> Report:
    chosen = settings.load.get("visitors")
    if chosen not in (None, *_AUDIENCES):
        raise SystemExit(f"visitors is {' or '.join(_AUDIENCES)}, not {chosen!r}")
    progress.show("installing WordPress")
    with blog() as installed:
        return summarise(
            {
                name: _measure(name, installed, settings, progress)
                for name in ([chosen] if chosen else _AUDIENCES)
            }
        )


def _audience(name: str, settings: Settings) -> Audience:
    usual = _AUDIENCES[name]
    users = int(settings.load.get("users", len(usual.browsers)))
    return dataclasses.replace(
        usual,
        browsers=list(itertools.islice(itertools.cycle(usual.browsers), users)),
        warmup_s=settings.seconds("warmup", usual.warmup_s),
        duration_s=settings.seconds("duration", usual.duration_s),
        rounds=int(settings.load.get("rounds", usual.rounds)),
    )


def _measure(
    label: str, installed: Blog, settings: Settings, progress: Progress
) -> Rounds:
    audience = _audience(label, settings)
    rounds = audience.rounds
    results: dict[str, list[Run]] = {
        name: [] for name in settings.contenders or _CONTENDERS
    }
    with (
        DelayedLink(rtt_ms=40) as link,
        visitors(
            audience.browsers,
            link,
            f"{URL}/post-0/",
            installed.certificate,
            installed.key,
        ) as group,
    ):
        site = settings, audience, link, installed
        for number, name in itertools.product(range(1, rounds + 1), results):
            # A browser takes seconds to start, which no contender should pay for.
            if absent := [visitor for visitor in group if not visitor.on_site]:
                with httpd(contender("ample"), *site):
                    for visitor in absent:
                        progress.show(f"{label} visitors: starting {visitor.browser}")
                        visitor.arrive()
            progress.show(f"{label} visitors, round {number} of {rounds}: {name}")
            seed = f"{settings.load.get('seed', 1)}.{number}"
            with httpd(contender(name), *site) as server:
                results[name].append(run(server, group, audience, installed, seed))
    return results
