# SPDX-License-Identifier: Apache-2.0
"""Run benchmarks: all of them, or those named. Exit with 1 if a target is missed."""

import argparse
import multiprocessing
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench import contenders, machine
from bench.progress import Progress
from bench.report import Report
from bench.settings import Settings
from bench.workloads import SIDE_BY_SIDE, WORKLOADS
from support import build

_LOAD_OPTIONS = ("users", "seed", "rounds", "warmup", "duration")
_IN_ROUNDS = ("pages", "wordpress", "wrk")
_CLEANUP_S = 20


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def _contenders(text: str) -> list[str]:
    try:
        return [contenders.contender(name).name for name in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parse() -> argparse.Namespace:
    listing = "".join(
        f"\n  {name:21}{load.summary}" for name, load in WORKLOADS.items()
    )
    parser = argparse.ArgumentParser(
        prog="python3 -m bench",
        description=__doc__,
        epilog=f"workloads:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD")
    add("-c", "--contenders", type=_contenders, metavar="A,B", help=contenders.NAMES)
    add("--together", type=int, metavar="N", help="contenders to run at once")
    add("--workers", type=int, metavar="N")
    add("--users", type=int, metavar="N")
    add("--seed", type=int, metavar="N")
    add("--rounds", type=_positive, metavar="N", help=f"for {', '.join(_IN_ROUNDS)}")
    add("--warmup", type=float, metavar="SECONDS")
    add("--duration", type=float, metavar="SECONDS")
    for option, text in (
        ("--crowd", "any option of build/crowd, such as think=exponential:3000"),
        ("--env", "a variable for the servers with the module or the shim"),
    ):
        add(
            option,
            type=_assignment,
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help=text,
        )
    add(
        "--directive",
        action="append",
        default=[],
        metavar="LINE",
        help="for the module",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="default: build/bench, or build/bench/trial if any option above is given",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {min(unknown)!r}; there are:{listing}")
    if arguments.rounds is not None and not set(
        arguments.workloads or WORKLOADS
    ) <= set(_IN_ROUNDS):
        parser.error(f"--rounds is only for {', '.join(_IN_ROUNDS)}")
    return arguments


def _settings(arguments: argparse.Namespace) -> Settings:
    load = {name: getattr(arguments, name) for name in _LOAD_OPTIONS}
    load |= {name.replace("-", "_"): value for name, value in arguments.crowd}
    return Settings(
        contenders=arguments.contenders or (),
        workers=arguments.workers,
        together=arguments.together,
        load={name: value for name, value in load.items() if value is not None},
        config="\n".join(arguments.directive),
        env=dict(arguments.env),
    )


def _run(name: str, settings: Settings, out: Path) -> None:
    started = time.monotonic()
    with Progress(name) as progress:
        report = WORKLOADS[name].measure(settings, progress)
    report.took_s = round(time.monotonic() - started)
    report.machine = machine.describe()
    banner = subprocess.check_output([build.built("akactl"), "--version"], text=True)
    report.version = banner.split()[1]
    report.save(out / f"{name}.json")


def _groups(names: Sequence[str], settings: Settings) -> list[list[str]]:
    """Which workloads run at once. Changed settings could make any of them heavy."""
    light = SIDE_BY_SIDE if settings == Settings() else ()
    leaders = {name: group[0] for group in light for name in group}
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        if obstacle := WORKLOADS[name].obstacle():
            print(f"Skipped {name}: {obstacle}.\n")
        else:
            groups.setdefault(leaders.get(name, name), []).append(name)
    return list(groups.values())


def _run_group(names: list[str], settings: Settings, out: Path) -> None:
    """Each in a process of its own, so that one which fails or hangs stops no other."""
    processes = []
    for name in names:
        (out / f"{name}.json").unlink(missing_ok=True)
        process = multiprocessing.Process(target=_run, args=(name, settings, out))
        processes.append(process)
        process.start()
    # Changed settings can make a workload as long as they like.
    limit_s = max(WORKLOADS[name].limit_s for name in names)
    deadline = time.monotonic() + (limit_s if settings == Settings() else 86_400)
    try:
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process in processes:
            process.terminate()
            process.join(_CLEANUP_S)
            process.kill()


def _show(name: str, out: Path) -> list[str]:
    """Print the result, and return what was missed."""
    print(f"## {name}: {WORKLOADS[name].summary}", end="")
    if not (path := out / f"{name}.json").exists():
        print("\n\nIt failed, or ran out of time.\n", flush=True)
        return [f"{name}: it gave no result"]
    report = Report.load(path)
    print(f" ({report.took_s} s)\n\n{report.markdown()}\n", flush=True)
    return [f"{name}: {check.what}" for check in report.missed]


def main() -> int:
    arguments = _parse()
    settings = _settings(arguments)
    # Only runs of the workloads as they are defined may reach the documentation.
    out = arguments.out or build.BUILD / (
        "bench" if settings == Settings() else "bench/trial"
    )
    out.mkdir(parents=True, exist_ok=True)

    started = time.monotonic()
    missed = []
    for group in _groups(arguments.workloads or list(WORKLOADS), settings):
        _run_group(group, settings, out)
        for name in group:
            missed += _show(name, out)

    print(f"Took {time.monotonic() - started:.0f} s. The JSON is in {out}.")
    for line in missed:
        print(f"Missed: {line}")
    return 1 if missed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
