# SPDX-License-Identifier: Apache-2.0
"""A cross-check with a generator that is not ours: httperf's sessions."""

import re
import subprocess

from bench import wrk
from bench.contenders import Role, contender
from bench.crowd import site
from bench.progress import Progress
from bench.report import Check, Report, ratio
from bench.settings import Settings
from bench.testbed import Testbed
from support.httpd import Httpd
from support.process import find_program

# Sessions of three pages last two think times, so about 64 are open at once.
_SESSIONS, _SESSIONS_PER_S = 128, 16
_PAGES, _OBJECTS, _THINK_S = 3, 10, 2

_FIGURES = {
    "Replies": r"Total: .* replies (\d+)",
    "Connections": r"Total: connections (\d+)",
    "Took s": r"test-duration ([\d.]+)",
    "Session s": r"Session lifetime \[s\]: ([\d.]+)",
    "Sessions done": r"Session rate .*\((\d+)/",
}


def httperf(settings: Settings, progress: Progress) -> Report:
    testbed = Testbed(workers=settings.workers or 32, tls=False)
    results = {}
    with site() as docroot:
        # One at a time, because httperf spins on a whole core.
        for name in settings.contenders or ("auto", "shim", "5s"):
            progress.show(name)
            with testbed.httpd(contender(name), settings, docroot) as server:
                results[name] = _run(server)

    rows = [
        [name, *(f"{value:g}" for value in row.values())]
        for name, row in results.items()
    ]
    report = Report([["Server", *_FIGURES], *rows], data=results)
    for name, row in results.items():
        if contender(name).role is Role.ADAPTIVE:
            stretch = ratio(row["Session s"], (_PAGES - 1) * _THINK_S)
            report.checks += [
                Check(
                    f"{name}: failed sessions", _SESSIONS - row["Sessions done"], "≤", 0
                ),
                Check(f"{name}: session time over its think time", stretch, "≤", 1.1),
            ]
    return report


def _run(server: Httpd) -> dict[str, float]:
    command = [
        find_program("httperf"),
        f"--server={server.address}",
        f"--port={server.port}",
        "--uri=/files/5000.bin",
        f"--wsess={_SESSIONS},{_PAGES * _OBJECTS},{_THINK_S}",
        f"--burst-length={_OBJECTS}",
        f"--rate={_SESSIONS_PER_S}",
        "--timeout=30",
        "--add-header=" + "".join(rf"{header}\n" for header in wrk.BROWSER_HEADERS),
    ]
    output = subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=True
    ).stdout
    figures = {}
    for name, pattern in _FIGURES.items():
        if not (match := re.search(pattern, output)):
            raise RuntimeError(f"httperf did not report {name!r}:\n{output}")
        figures[name] = float(match[1])
    return figures
