# SPDX-License-Identifier: Apache-2.0
"""Every benchmark, by the name that `make bench WORKLOAD=name` takes."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.progress import Progress
from bench.report import Report
from bench.settings import Settings
from bench.wordpress.cpu import cpu
from bench.wordpress.workload import wordpress
from bench.workloads import (
    cost,
    crawl,
    direct,
    floods,
    gateway,
    held,
    long_queue,
    memory,
    mirror,
    neighbours,
    other_servers,
    pages,
    pools,
    queue,
    rates,
    readers,
    slow,
)
from support import link


@dataclass(frozen=True)
class Workload:
    #: It also heads the workload's row in the documentation.
    summary: str
    measure: Callable[[Settings, Progress], Report]
    #: Gives a reason when this machine cannot run it.
    obstacle: Callable[[], str | None] = lambda: None
    #: After this long it is taken to hang.
    limit_s: float = 150


_OVER_LINK = {
    "safari": gateway.over_link(gateway.SAFARI),
    "chrome": gateway.over_link(gateway.CHROME),
    "rough": gateway.over_link(gateway.ROUGH),
    "debian-pool": gateway.over_link(gateway.HEADLINE, "nginx"),
    "behind-nginx": gateway.over_link(gateway.BEHIND_NGINX),
    "behind-haproxy": gateway.over_link(gateway.BEHIND_HAPROXY),
}

#: In the order in which they run, so that a run cut short has the main tables.
WORKLOADS = {
    "debian-pool": Workload("75 users, 16 MB pages of 80 ms", gateway.HEADLINE),
    "debian-flood": Workload("the same, with 300 crawlers", queue.HEADLINE_FLOOD),
    "pages": Workload(
        "a cold page and a click, in Chromium",
        pages.pages,
        link.unavailable,
        limit_s=300,
    ),
    "crawl": Workload(
        "300 crawlers on WordPress and MediaWiki", crawl.crawl, limit_s=420
    ),
    "wrk": Workload("throughput at the CPU's limit", cost.throughput, limit_s=240),
    "held": Workload("the memory of an idle connection", held.held),
    "h2load": Workload("HTTP/2 at the CPU's limit", rates.http2),
    "php-fpm": Workload("a small script behind mod_proxy_fcgi", rates.php_fpm),
    "handshakes": Workload("new TLS connections", rates.handshakes),
    "rsa-4096": Workload("handshakes without pause", neighbours.costly_handshakes),
    "tiny-records": Workload("one-byte TLS records", neighbours.tiny_records),
    "many-names": Workload("1,000 TLS names", neighbours.many_names),
    "file-systems": Workload(
        "a large file on overlayfs and tmpfs",
        neighbours.file_systems,
        neighbours.cannot_mount,
    ),
    "stopped-hellos": Workload(
        "12,000 unfinished handshakes", neighbours.stopped_hellos
    ),
    "wordpress-cpu": Workload("the CPU time of a page with its assets", cpu),
    "safari": Workload("40 users on Safari, 8 workers", gateway.SAFARI),
    "chrome": Workload("40 on Chrome, 4 workers", gateway.CHROME),
    "rough": Workload("slow pages, silent connections, 14 workers", gateway.ROUGH),
    "behind-nginx": Workload("75 users, 8 workers", gateway.BEHIND_NGINX),
    "behind-haproxy": Workload("likewise", gateway.BEHIND_HAPROXY),
    "ten-times": Workload("3,200 users, 32 workers", gateway.ten_times),
    "readers": Workload("pauses of 20 s at the median", readers.READERS, limit_s=200),
    "many-readers": Workload("ten times the allowance", readers.MANY_READERS),
    "idle-nginx": Workload(
        "its idle connections", readers.IDLE_NGINX, link.unavailable
    ),
    "idle-haproxy": Workload("likewise", readers.IDLE_HAPROXY, link.unavailable),
    "scrapers": Workload("48 clients, ever new addresses", queue.SCRAPERS),
    "crawlers": Workload("60 addresses, 1.5 times the capacity", queue.CRAWLERS),
    "search": Workload("40 connections from two addresses", queue.SEARCH),
    "stuck": Workload("8 POSTs a second to a hung script", queue.STUCK),
    "disguised": Workload("just like the visitors", queue.DISGUISED),
    "shop": Workload("a shop's filters", floods.SHOP),
    "wiki": Workload("a wiki's special pages", floods.WIKI),
    "tenant": Workload("one tenant's PHP hangs", floods.TENANT),
    "cart": Workload("a cart behind a CDN", floods.CART),
    "scraped": Workload("readers among scrapers", floods.SCRAPED),
    "small-fpm": Workload("php-fpm with 4 children", floods.SMALL_FPM),
    "one-route": Workload("many addresses", pools.ONE_ROUTE),
    "one-address": Workload("many paths", pools.ONE_ADDRESS),
    "long-queue": Workload("10,000 requests wait", long_queue.long_queue),
    "cpu-flood": Workload("a CPU-bound script", queue.CPU_FLOOD),
    "memory-streams": Workload("40 MB pages beside 60 streams", memory.STREAMS),
    "memory-self": Workload("40 MB pages call their own site", memory.SELF_CALL),
    "memory-huge": Workload("40 long polls after a 1.9 GB request", memory.HUGE),
    "memory-spike": Workload("40 pages of 60 MB amid light ones", memory.SPIKE),
    "memory-burst": Workload("120 such pages on a cold server", memory.BURST),
    "memory-turn": Workload("30 clients' pages grow from 1 to 60 MB", memory.TURN),
    "memory-growth": Workload("60 clients', from 16 MB", memory.GROWTH),
    "mirror": Workload("20,000 slow downloads", mirror.mirror),
    "connections": Workload("83,000 idle connections", mirror.connections),
    "flash": Workload("20 users, suddenly 150", slow.FLASH),
    "trickle": Workload("1,000 unfinished requests", slow.TRICKLE),
    "wordpress": Workload("real browsers", wordpress, link.unavailable, limit_s=480),
    **{
        f"{name}-link": Workload("over a delayed link", scenario, link.unavailable)
        for name, scenario in _OVER_LINK.items()
    },
    "busy": Workload("75 users on Chrome", direct.BUSY),
    "mixed": Workload("40% on Safari", direct.MIXED),
    "overload": Workload("150 on Chrome", direct.OVERLOAD),
    "event": Workload("likewise, on 32 event threads", direct.EVENT),
    "other-servers": Workload("three servers, shimmed", other_servers.other_servers),
    "paper": Workload("knee, with 1,200 users on 512 workers", direct.PAPER),
}

#: Workloads so light that two cores carry each group at once.
SIDE_BY_SIDE = (
    ("safari", "chrome"),
    ("behind-nginx", "behind-haproxy"),
    ("safari-link", "chrome-link", "rough-link"),
    ("behind-nginx-link", "behind-haproxy-link"),
    ("readers", "idle-nginx", "idle-haproxy"),
    ("scrapers", "crawlers", "search", "stuck", "disguised"),
    ("memory-streams", "memory-self"),
    ("memory-spike", "memory-burst"),
    ("memory-turn", "memory-growth"),
    ("busy", "mixed"),
    ("event", "other-servers"),
)
