# SPDX-License-Identifier: Apache-2.0
"""More busy scripts than threads, where every close costs a full TLS handshake."""

import dataclasses
import tempfile
from pathlib import Path

from bench.frontends import ECDSA, RSA_4096, make_certificate
from bench.progress import Progress
from bench.report import Check, Report
from bench.run import Run
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import Runs, all_served, versus
from bench.testbed import Testbed

_KEYS = {"ECDSA": ECDSA, "RSA-4096": RSA_4096}
_LOAD = {
    "users": 40,
    "script_share": 1,
    "no_resumption": True,
    "objects": "1,1",
    "path": "/files/1000.bin",
    "think": 0,
    "rtt": 0,
    "ramp": 1,
    "warmup": 0,
    "duration": 6,
}
# A virtual host that names its address comes before the usual one.
_CONFIG = """
MaxKeepAliveRequests 100
<VirtualHost ${{ADDRESS}}:${{TLS_PORT}}>
    SSLEngine on
    SSLCertificateFile "{directory}/cert.pem"
    SSLCertificateKeyFile "{directory}/key.pem"
</VirtualHost>
"""


def api(settings: Settings, progress: Progress) -> Report:
    runs = {
        f"{name}, {label}": dataclasses.replace(run, name=f"{name}, {label}")
        for label, key in _KEYS.items()
        for name, run in _measure(key, settings, progress).items()
    }
    header = [
        "Server",
        "Requests/s",
        "Connections",
        "CPU µs a request",
        "Longest wait ms",
    ]
    report = Report([header, *map(_row, runs.values())], data=list(runs.values()))
    report.conditions += all_served(runs)
    for label in _KEYS:
        ours = f"auto, {label}"
        report.checks += versus(ours, "CPU µs a request", "≤", 1.3, f"stock, {label}")(
            runs
        )
        if ours in runs:
            longest_ms = runs[ours].crowd["longest_page_ms"]
            report.checks.append(
                Check(f"{ours}: longest wait, ms", longest_ms, "<", 1000)
            )
    return report


def _measure(key: str, settings: Settings, progress: Progress) -> Runs:
    with tempfile.TemporaryDirectory(prefix="aka-") as directory:
        make_certificate(Path(directory), key)
        testbed = Testbed("worker", config=_CONFIG.format(directory=directory))
        # One at a time, because each takes all the CPU there is.
        return Scenario(["auto", "stock"], _LOAD, testbed=testbed).run(
            settings, progress
        )


def _row(run: Run) -> list[str]:
    return [
        run.name,
        f"{run.rate:.0f}",
        str(run.crowd["connections"]),
        f"{run.request_cpu_us:.0f}",
        f"{run.crowd['longest_page_ms']:.0f}",
    ]
