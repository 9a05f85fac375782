# SPDX-License-Identifier: Apache-2.0
"""One group of visitors browses the blog on one contender."""

import collections
import random
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench import machine
from bench.contenders import Contender, Role
from bench.crowd import Json
from bench.settings import Settings
from bench.testbed import Testbed, state
from bench.wordpress.blog import POSTS, URL, Blog
from bench.wordpress.visitors import Page, Visitor
from support.httpd import Httpd
from support.link import DelayedLink
from support.process import find_program

_FORM_SHARE = 0.2

# Debian's own settings, and WordPress's rule for permalinks.
_MODULES = ("deflate", "filter", "headers", "reqtimeout", "socache_shmcb", "ssl")
_SITE = r"""
MaxKeepAliveRequests 100
RequestReadTimeout header=20-40,minrate=500 body=10,minrate=500
TypesConfig /etc/mime.types
AddOutputFilterByType DEFLATE text/html text/css text/javascript
DirectoryIndex index.php
FallbackResource /index.php
"""
_FOR_BROWSERS = r"""
Listen ${ADDRESS}:443 https
GlobalLog visits.log "%a port %{remote}p at %{%T}t: %r, %>s %X"
SSLSessionCache shmcb:ssl-cache(512000)
<VirtualHost *:443>
    ServerName ${ADDRESS}
    SSLEngine on
    SSLCertificateFile ${BLOG}/cert.pem
    SSLCertificateKeyFile ${BLOG}/key.pem
</VirtualHost>
<FilesMatch "\.(css|js|jpg|ttf|woff2)$">
    Header set Cache-Control ${CACHING}
</FilesMatch>
"""


@dataclass(frozen=True)
class Audience:
    #: One name for each visitor.
    browsers: Sequence[str]
    #: The assets' Cache-Control.
    caching: str
    #: The least and the most time between a page and the next click.
    think_s: tuple[float, float]
    #: In this time each visitor loads one page, which is not counted.
    warmup_s: float
    duration_s: float
    rounds: int


@dataclass(frozen=True)
class Run:
    pages: list[Page]
    #: Forms that the database holds more than once, or not at all.
    forms_astray: int
    peak_mib: float
    #: How busy all the CPUs were, from 0 to 1.
    machine_cpu: float
    #: Whether httpd said that it had reached MaxRequestWorkers.
    ran_out: bool
    state: Json | None
    #: For each visitor with a failed page, where that may have gone wrong.
    clues: list[str]


def blog_httpd(
    contender: Contender, settings: Settings, blog: Blog, workers: int, tls: bool
) -> Httpd:
    testbed = Testbed(workers=workers, tls=tls, php=True, config=_SITE)
    server = testbed.httpd(contender, settings, blog.docroot)
    server.modules = [*_MODULES, *server.modules]
    return server


def httpd(
    contender: Contender,
    settings: Settings,
    audience: Audience,
    link: DelayedLink,
    blog: Blog,
) -> Httpd:
    """On port 443 for all, since the browsers' caches must outlast each server."""
    defines = f"Define BLOG {blog.dir}\nDefine CACHING {audience.caching}"
    # Six connections each, and those that a browser has just given up.
    ample = 8 * len(audience.browsers)
    workers = ample if contender.role is Role.REFERENCE else settings.workers or 12
    server = blog_httpd(contender, settings, blog, workers, tls=False)
    server.config += defines + _FOR_BROWSERS
    server.address, server.prefix = link.server_address, link.server_prefix
    return server


def run(
    server: Httpd,
    group: Sequence[Visitor],
    audience: Audience,
    blog: Blog,
    seed: str,
) -> Run:
    """With one seed, every contender gets the same clicks after the same pauses."""
    _fill_opcode_cache(server, blog)
    blog.take_comments()
    with (
        ThreadPoolExecutor(len(group)) as pool,
        machine.sampling_memory([server.pid]) as memory,
    ):
        browsing = [
            pool.submit(_browse, visitor, audience, f"{seed} {visitor.address}")
            for visitor in group
        ]
        time.sleep(audience.warmup_s)
        cpu = machine.CpuMeter()
        time.sleep(audience.duration_s)
        busy = cpu.busy_share()
        visits = [future.result() for future in browsing]
    pages = [page for visit in visits for page in visit]
    stored = collections.Counter(blog.take_comments())
    return Run(
        pages,
        sum(stored[page.comment] != 1 for page in pages if page.comment),
        max(mib for _, mib in memory),
        busy,
        "AH00161" in server.error_log(),
        state(server),
        [
            _clues(server, visitor)
            for visitor, visit in zip(group, visits, strict=True)
            if not all(page.whole for page in visit)
        ],
    )


def _clues(server: Httpd, visitor: Visitor) -> str:
    log = (server.dir / "visits.log").read_text() + server.error_log()
    lines = [line for line in log.splitlines() if visitor.address in line]
    return "\n".join([f"{visitor.browser}: {visitor.last_step}", *lines])


def _fill_opcode_cache(server: Httpd, blog: Blog) -> None:
    curl = [find_program("curl"), "-fsS", "--noproxy", "*", "--cacert"]
    subprocess.run(
        [*server.prefix, *curl, str(blog.certificate), f"{URL}/post-0/"],
        stdout=subprocess.DEVNULL,
        check=True,
    )


def _browse(visitor: Visitor, audience: Audience, seed: str) -> list[Page]:
    chance = random.Random(seed)
    counted_from = time.monotonic() + audience.warmup_s
    end = counted_from + audience.duration_s
    time.sleep(chance.uniform(0, audience.warmup_s))
    post = chance.randrange(POSTS)
    first = visitor.follow_link(f"/post-{post}/")
    pages = [] if first.whole else [first]
    # As if met in the middle of a visit, so that the clicks do not come in waves.
    pause_s = chance.uniform(0, chance.uniform(*audience.think_s))
    pause_s += max(0, counted_from - time.monotonic())
    while visitor.on_site and time.monotonic() + pause_s < end:
        time.sleep(pause_s)
        if chance.random() < _FORM_SHARE:
            pages.append(visitor.send_form(f"Comment {len(pages)} of {seed}"))
        else:
            post = (post + chance.randrange(1, POSTS)) % POSTS
            pages.append(visitor.follow_link(f"/post-{post}/"))
        pause_s = chance.uniform(*audience.think_s)
    return pages
