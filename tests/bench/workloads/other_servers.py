# SPDX-License-Identifier: Apache-2.0
"""Servers other than httpd, with and without the shim, at three users a worker."""

import contextlib

from bench.contenders import Contender, Role
from bench.crowd import site
from bench.progress import Progress
from bench.report import Report
from bench.run import run_together
from bench.settings import Settings
from bench.summary import summarise
from bench.targets import no_failures, versus
from bench.testbed import LOOPBACK_USERS, Endpoint
from support.servers import OtherServer

SERVERS = ("starman", "civetweb", "cpp-httplib")
_FROM = {"source": LOOPBACK_USERS}


def other_servers(settings: Settings, progress: Progress) -> Report:
    workers = settings.workers or 32
    with site() as docroot, contextlib.ExitStack() as stack:
        endpoints = []
        for name in SERVERS:
            for who in (
                Contender(name, Role.PEER),
                Contender(f"{name}+shim", Role.ADAPTIVE),
            ):
                progress.show(f"starting {who.name}")
                server = OtherServer(
                    name,
                    shim=who.role is Role.ADAPTIVE,
                    workers=workers,
                    document_root=docroot,
                    env=settings.env,
                )
                stack.enter_context(server)
                endpoints.append(Endpoint(who, server.url(), [server.pid], load=_FROM))
        load = {"users": 3 * workers, "safari_share": 0, **settings.load}
        runs = run_together(endpoints, load, {}, progress.watch)
    return summarise(
        {run.name: run for run in runs},
        [versus(f"{name}+shim", "throughput", "≥", 1.8, name) for name in SERVERS],
        [no_failures],
    )
