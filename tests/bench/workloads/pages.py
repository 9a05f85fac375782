# SPDX-License-Identifier: Apache-2.0
"""Real Chromium loads an ordinary page over a delayed link, and clicks 8 s later."""

import contextlib
import os
import random
import statistics
import struct
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bench.contenders import contender
from bench.crowd import publish, site
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.settings import Settings
from bench.testbed import Testbed
from bench.wordpress.visitors import SCRIPT, Page, Visitor, visitors
from support.certificates import self_signed
from support.link import DelayedLink

_CONTENDERS = ("auto+h2", "nginx", "auto", "auto+75s", "stock")
_RTTS_MS = (40, 100)
_ROUNDS = 3
_READING_S = 8
_KINDS = ("Cold", "Click")

_STYLES, _SCRIPTS, _IMAGES, _NEW_IMAGES = 12, 18, 20, 4
_STYLE_BYTES, _SCRIPT_BYTES, _IMAGE_SIDE = 4000, 8000, 128

#: Each contender's rounds, each with a page of every kind.
Visits = dict[str, list[tuple[Page, Page]]]


def pages(settings: Settings, progress: Progress) -> Report:
    names = settings.contenders or _CONTENDERS
    report = Report([["Page ms", *names]], data={})
    with site() as docroot:
        _write_site(docroot)
        for rtt_ms in _RTTS_MS:
            progress.show(f"a round trip of {rtt_ms} ms")
            visits = _measure(rtt_ms, names, docroot, settings)
            report.data[rtt_ms] = visits
            for number, kind in enumerate(_KINDS):
                loads = {name: [v[number] for v in visits[name]] for name in names}
                _add_row(report, kind, rtt_ms, loads)
    return report


def _add_row(
    report: Report, kind: str, rtt_ms: int, loads: Mapping[str, Sequence[Page]]
) -> None:
    label = f"{kind}, {rtt_ms} ms round trip"
    ms = {name: statistics.median(p.ms for p in own) for name, own in loads.items()}
    report.table.append([label, *(f"{each:,.0f}" for each in ms.values())])
    pairs = [("auto+h2", "nginx"), *([("auto", "auto+75s")] if kind == "Click" else [])]
    report.checks += [
        Check(f"{label}: {ours} over {other}", ratio(ms[ours], ms[other]), "≤", 1.05)
        for ours, other in pairs
        if ours in ms and other in ms
    ]
    for name, own in loads.items():
        protocol = "h2" if contender(name).http2 else "http/1.1"
        wrong = sum(not page.whole or page.protocol != protocol for page in own)
        what = f"{label}: {name}'s pages not whole, or not over {protocol}"
        report.conditions.append(Check(what, wrong, "≤", 0))


def _measure(
    rtt_ms: int, names: Sequence[str], docroot: Path, settings: Settings
) -> Visits:
    visits: Visits = {name: [] for name in names}
    with contextlib.ExitStack() as stack:
        link = stack.enter_context(DelayedLink(rtt_ms=rtt_ms))
        identity = self_signed(stack.enter_context(site()), "localhost")
        testbed = Testbed(
            php=True, identity=identity, config="TypesConfig /etc/mime.types"
        )

        @contextlib.contextmanager
        def serving(name: str) -> Iterator[str]:
            with testbed.enter(contender(name), settings, docroot, link) as endpoint:
                yield endpoint.url.rstrip("/")

        # The browsers start on another server, and so meet each contender cold.
        with serving("nginx") as url:
            browsers = ["chromium"] * len(names)
            start = f"{url}/first.php"
            group = stack.enter_context(
                visitors(browsers, link, start, identity, identity)
            )
            for visitor in group:
                visitor.arrive()
        for _ in range(int(settings.load.get("rounds", _ROUNDS))):
            # A new port is a new origin, with no cache, connection or TLS session.
            with contextlib.ExitStack() as servers:
                urls = [servers.enter_context(serving(name)) for name in names]
                for name, visit in zip(names, _take_turns(group, urls), strict=True):
                    visits[name].append(visit)
    return visits


def _take_turns(
    group: Sequence[Visitor], urls: Sequence[str]
) -> list[tuple[Page, Page]]:
    """One browser works at a time, while the others' users read."""
    colds = [
        (visitor.follow_link(f"{url}/first.php"), time.monotonic() + _READING_S)
        for visitor, url in zip(group, urls, strict=True)
    ]
    visits = []
    for visitor, (cold, click_at) in zip(group, colds, strict=True):
        time.sleep(max(click_at - time.monotonic(), 0))
        visits.append((cold, visitor.follow_link("/second.php")))
    return visits


def _write_site(docroot: Path) -> None:
    chance = random.Random(1)

    def padded(code: str, size: int) -> bytes:
        return f"{code} /* {chance.randbytes(size // 2).hex()} */".encode()

    styles = {
        f"s{n}.css": padded("p { margin: 0 }", _STYLE_BYTES) for n in range(_STYLES)
    }
    # Each counts itself, and the last says that all have run.
    count = (
        f"if ((window.n = (window.n ?? 0) + 1) == {_SCRIPTS - 1}) window.allRan = 1;"
    )
    scripts = {f"j{n}.js": padded(count, _SCRIPT_BYTES) for n in range(_SCRIPTS - 1)}
    images = {f"i{n}.png": _png(chance) for n in range(_IMAGES + _NEW_IMAGES)}

    def page(shown: Sequence[str]) -> bytes:
        return "\n".join(
            [
                '<?php usleep(80000); ?><!doctype html><link rel="icon" href="data:,">',
                *(f'<link rel="stylesheet" href="{name}">' for name in styles),
                *(f'<script src="{name}"></script>' for name in scripts),
                f'<script src="{SCRIPT.name}" data-needs="allRan"></script>',
                *(f'<img src="{name}">' for name in shown),
            ]
        ).encode()

    files = styles | scripts | images | {SCRIPT.name: SCRIPT.read_bytes()}
    files["first.php"] = page(list(images)[:_IMAGES])
    files["second.php"] = page(list(images)[_NEW_IMAGES:])
    for name, content in files.items():
        publish(docroot / name, content)
        # A browser keeps a file for a tenth of its age.
        os.utime(docroot / name, (0, time.time() - 86_400))


def _png(chance: random.Random) -> bytes:
    """Grey noise, which takes a byte for each pixel."""

    def chunk(body: bytes) -> bytes:
        return (
            struct.pack("!I", len(body) - 4)
            + body
            + struct.pack("!I", zlib.crc32(body))
        )

    rows = b"".join(b"\0" + chance.randbytes(_IMAGE_SIDE) for _ in range(_IMAGE_SIDE))
    header = struct.pack("!IIB4x", _IMAGE_SIDE, _IMAGE_SIDE, 8)
    bodies = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, bodies))
