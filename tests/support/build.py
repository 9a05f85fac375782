# SPDX-License-Identifier: Apache-2.0
"""Where the programs under test and the system's httpd are."""

import functools
import os
import re
import subprocess
from pathlib import Path

from support.process import find_program

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("AKA_BUILD", "build")


def built(name: str, directory: Path = BUILD) -> Path:
    """The path of a file that make puts in the build directory."""
    path = directory / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run make, or set AKA_BUILD")
    return path


@functools.cache
def apxs_query(variable: str) -> str:
    apxs = find_program(os.environ.get("APXS") or "apxs")
    return subprocess.check_output([apxs, "-q", variable], text=True).strip()


def httpd_program() -> Path:
    return Path(apxs_query("SBINDIR"), apxs_query("TARGET"))


def httpd_modules_dir() -> Path:
    return Path(apxs_query("LIBEXECDIR"))


def compile_module(name: str, source: str, directory: Path) -> str:
    """Build an httpd module from one file's text, and return its LoadModule line."""
    (directory / f"mod_{name}.c").write_text(source)
    includes = [f"-I{apxs_query(each)}" for each in ("INCLUDEDIR", "APR_INCLUDEDIR")]
    command = ["cc", "-shared", "-fPIC", *includes, f"mod_{name}.c", "-o", f"{name}.so"]
    subprocess.run(command, cwd=directory, check=True)
    return f"LoadModule {name}_module {directory}/{name}.so\n"


@functools.cache
def static_modules() -> frozenset[str]:
    """Names of the modules that are compiled in, and so must not be loaded."""
    listing = subprocess.check_output([httpd_program(), "-l"], text=True)
    return frozenset(re.findall(r"mod_(\w+)\.c", listing))


@functools.cache
def sanitizer_runtime(library: Path) -> tuple[str, ...]:
    """What must be preloaded first for a plain program to load this library."""
    listing = subprocess.check_output(["ldd", library], text=True)
    return tuple(re.findall(r"=> (\S*asan[^/\s]*\.so[.\d]*) ", listing))


def loading_env(library: Path, *preloads: Path) -> dict[str, str]:
    """The variables with which a plain program can load it, sanitized or not."""
    runtime = sanitizer_runtime(library)
    env = {"LD_PRELOAD": " ".join([*runtime, *map(str, preloads)])}
    if runtime:
        # The leaks would be the program's own.
        env["ASAN_OPTIONS"] = "detect_leaks=0"
    return env
