# SPDX-License-Identifier: Apache-2.0
"""More busy scripts than threads, where every close costs a full TLS handshake."""

import dataclasses
import math
import tempfile
from pathlib import Path

from bench.frontends import ECDSA, RSA_4096, make_certificate
from bench.progress import Progress
from bench.report import Check, Report
from bench.run import Run
from bench.scenario import Scenario
from bench.settings import Settings
from bench.targets import Runs, Target, all_served, versus
from bench.testbed import Testbed

_KEYS = {"ECDSA": ECDSA, "RSA-4096": RSA_4096}
# A virtual machine's speed changes from one server's turn to the other's.
_ROUNDS = 5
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
    header = [
        "Server",
        "Requests/s",
        "Connections",
        "CPU µs a request",
        "Longest wait ms",
    ]
    report = Report([header], data=[])
    for label, key in _KEYS.items():
        ours = f"auto, {label}"
        target = versus(ours, "CPU µs a request", "≤", 1.3, f"stock, {label}")
        rounds = [_measure(label, key, settings, progress) for _ in range(_ROUNDS)]
        middle = _median_round(rounds, target)
        report.table += map(_row, middle.values())
        report.data += middle.values()
        report.conditions += [check for runs in rounds for check in all_served(runs)]
        report.checks += target(middle)
        if ours in middle:
            longest_ms = max(runs[ours].crowd["longest_page_ms"] for runs in rounds)
            report.checks.append(
                Check(f"{ours}: longest wait, ms", longest_ms, "<", 1000)
            )
    return report


def _median_round(rounds: list[Runs], target: Target) -> Runs:
    """A ratio that could not be measured is a miss, so it ranks as the worst."""

    def ratios(runs: Runs) -> list[float]:
        return [math.inf if c.value is None else c.value for c in target(runs)]

    return sorted(rounds, key=ratios)[len(rounds) // 2]


def _measure(label: str, key: str, settings: Settings, progress: Progress) -> Runs:
    with tempfile.TemporaryDirectory(prefix="aka-") as directory:
        make_certificate(Path(directory), key)
        testbed = Testbed("worker", config=_CONFIG.format(directory=directory))
        # One at a time, because each takes all the CPU there is.
        scenario = Scenario(["auto", "stock"], _LOAD, testbed=testbed)
        runs = scenario.run(settings, progress)
    return {
        f"{name}, {label}": dataclasses.replace(run, name=f"{name}, {label}")
        for name, run in runs.items()
    }


def _row(run: Run) -> list[str]:
    return [
        run.name,
        f"{run.rate:.0f}",
        str(run.crowd["connections"]),
        f"{run.request_cpu_us:.0f}",
        f"{run.crowd['longest_page_ms']:.0f}",
    ]
