"""Chromium is closed on without notice, and neither loses nor repeats a request."""

from pathlib import Path

import pytest

from support import chromium
from support.client import CHROME
from support.pressure import pressure
from support.process import ProcessGroup, wait_for
from support.setups import EVERY

PAUSES_MS = [*range(50, 700, 50), 1000, 1500, 3000]
IMAGES = 24
CONFIG = """
AddType image/svg+xml .svg
CustomLog browser.log "%{remote}p %m %U%q %>s" "expr=-n %{QUERY_STRING}"
"""


def browser(url, profile):
    return chromium.command(
        url,
        profile,
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--ignore-certificate-errors",
        # Without a debugger to wait for, it quits once the page has loaded.
        "--remote-debugging-port=0",
        f"--user-agent={CHROME['User-Agent']}",
    )


@pytest.mark.parametrize("setup", EVERY)
def test_a_page_of_many_objects_and_a_form(serve, tmp_path, setup):
    server = serve(setup, config=CONFIG)
    server.publish(
        "page.html", Path(__file__).with_name("browser_page.html").read_text()
    )
    server.publish("dot.svg", '<svg xmlns="http://www.w3.org/2000/svg"/>')
    page = f"/page.html?images={IMAGES}&pauses={','.join(map(str, PAUSES_MS))}"
    command = browser(server.url(page, tls=setup.tls), tmp_path / "profile")
    log = server.dir / "browser.log"

    with pressure(server), ProcessGroup(command, tmp_path / "chromium.log"):
        wait_for(lambda: "failures=" in log.read_text(), "the form", 300)

    lines = [line.split(" ", 1) for line in log.read_text().splitlines()]
    ports, requests = zip(*lines, strict=True)
    assert sorted(requests) == sorted(
        [
            f"GET {page} 200",
            *(f"GET /dot.svg?{ms}-{n} 200" for ms in PAUSES_MS for n in range(IMAGES)),
            *(f"POST /echo?{ms} 200" for ms in PAUSES_MS),
            "POST /echo?failures=0 200",
        ]
    )
    assert len(set(ports)) > 6, "Chromium never had to reconnect"
