# SPDX-License-Identifier: Apache-2.0
"""The status page, as Chromium lays it out."""

import html
import itertools
import json
import re
import subprocess
import time
from pathlib import Path

from live.operator.tools import (
    AWKWARD_NAME,
    AWKWARD_VHOST,
    SHOW_CLIENTS,
    STATUS,
    STATUS_MODULES,
    report,
)
from support import chromium
from support.client import PROXIED
from support.setups import Setup, pinned

WIDTHS = (1200, 340)
AWKWARD_PATH = "/<b>" + "long" * 25


def lay_out(server, paths, profile):
    """What measure.html finds, by path and width. One launch does for all."""
    server.publish("measure.html", Path(__file__).with_name("measure.html").read_text())
    frames = [f"{path}@{width}" for path in paths for width in WIDTHS]
    url = server.url("/measure.html?" + ",".join(frames))
    dom = subprocess.check_output(
        chromium.command(url, profile, "--dump-dom"),
        text=True,
        timeout=120,
    )
    return json.loads(html.unescape(re.search(r'"result">(.*?)</pre>', dom)[1]))


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
    return min(across, down) > 0.1


def check_legible(page):
    assert page["overflow"] == 0
    assert page["fetched"] == []
    assert page["names"] == ["localhost", f"{AWKWARD_NAME}:1"]
    assert len(page["labels"]) > 8
    for label in page["labels"]:
        assert label["height"] >= 11, label
        assert 0 <= label["left"] < label["right"] <= page["width"], label
    for a, b in itertools.combinations(page["labels"], 2):
        assert not overlap(a, b), (a, b)


def check_quiet(page):
    assert page["sentences"][0].startswith("No request has been answered")
    assert page["bars"] == []


def check_busy(page):
    assert "closed after 1 s" in page["sentences"][0]
    (mark,) = page["marks"]
    (tick,) = [x for x in page["labels"] if x["text"] == "1 s"][:1]
    assert abs(mark["left"] - (tick["left"] + tick["right"]) / 2) < 3
    assert page["bars"][0]["left"] < mark["left"] < page["bars"][0]["right"]
    assert page["idle"][0]["width"] > page["charts"][0]["width"] / 12
    assert f"GET localhost{AWKWARD_PATH}" in [x["text"] for x in page["routes"]]
    assert page["flow"][-1]["bottom"] < page["routes"][0]["top"]
    assert page["routes"][-1]["bottom"] < page["charts"][0]["top"]
    for a, b in itertools.combinations(page["routes"] + page["cells"], 2):
        assert not overlap(a, b), (a, b)
    assert page["idle"][0]["height"] > 10


def test_the_page_is_legible_when_quiet_and_busy_and_wide_and_narrow(serve, tmp_path):
    server = serve(
        Setup("worker"),
        policy=pinned("1s"),
        modules=STATUS_MODULES,
        config=SHOW_CLIENTS + AWKWARD_VHOST,
    )
    server.publish("quiet.html", report(server))
    clients = [server.visit(PROXIED) for _ in range(4)]
    clients[1].request(AWKWARD_PATH, PROXIED)
    # The last pause is longer than the timeout, and than a step of the history.
    for pause_s in (0.02, 0.05, 0.1, 0.2, 2.1):
        time.sleep(pause_s)
        clients[0].request(headers=PROXIED)

    pages = lay_out(server, ["/quiet.html", STATUS], tmp_path)
    for width in WIDTHS:
        quiet, busy = pages[f"/quiet.html@{width}"], pages[f"{STATUS}@{width}"]
        check_legible(quiet)
        check_quiet(quiet)
        check_legible(busy)
        check_busy(busy)
