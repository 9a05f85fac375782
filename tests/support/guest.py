# SPDX-License-Identifier: Apache-2.0
"""A small Linux guest under QEMU, for what must not happen to the real machine.

It is emulated in software, has no disk and no network but its own loopback,
and runs this machine's programs from its initial RAM disk.
"""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from support import build
from support.process import find_program

KERNEL_PACKAGE = "linux-image-cloud-amd64"

_INIT = """#!/busybox/sh
export PATH=/busybox
mkdir -p /proc /sys /dev /etc /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
ip link set lo up
sh /script
poweroff -f
"""


def _output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True, timeout=300)


def kernel() -> Path:
    """Debian's, unpacked: to install it would change how this machine boots."""
    image = build.BUILD / "tests" / "vmlinuz"
    if image.exists():
        return image
    image.parent.mkdir(parents=True, exist_ok=True)
    depends = _output("apt-cache", "depends", KERNEL_PACKAGE)
    package = re.findall(r"linux-image-\d\S+", depends)[0]
    with tempfile.TemporaryDirectory(dir=image.parent) as name:
        directory = Path(name)
        _output("apt-get", "-qq", "download", package, cwd=directory)
        _output("dpkg-deb", "-x", *directory.glob("*.deb"), directory)
        next(directory.glob("boot/vmlinuz-*")).rename(image)
    return image


def _copy_with_libraries(root: Path, path: Path) -> None:
    listing = subprocess.run(["ldd", path], capture_output=True, text=True, check=False)
    for each in [str(path), *re.findall(r"(/\S+) \(0x", listing.stdout)]:
        target = root / each.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(each, target)


def _make_ram_disk(root: Path, script: str, files: Iterable[Path]) -> bytes:
    busybox = Path(find_program("busybox"))
    for path in [busybox, *files]:
        _copy_with_libraries(root, path)
    (root / "busybox").mkdir()
    for applet in _output(busybox, "--list").split():
        (root / "busybox" / applet).symlink_to(busybox)
    (root / "script").write_text(script)
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    return subprocess.check_output(
        ["cpio", "--quiet", "-o", "-H", "newc"], input=names.encode(), cwd=root
    )


def run(script: str, files: Iterable[Path], memory_mb: int, timeout_s: int) -> str:
    """The output of a BusyBox script, run as root with files at their own paths."""
    with tempfile.TemporaryDirectory() as name:
        root, ram_disk = Path(name, "root"), Path(name, "initrd")
        ram_disk.write_bytes(_make_ram_disk(root, script, files))
        options = "-accel tcg -nodefaults -display none -serial stdio -no-reboot"
        return subprocess.check_output(
            [
                find_program("qemu-system-x86_64"),
                *options.split(),
                *("-m", str(memory_mb), "-kernel", kernel(), "-initrd", ram_disk),
                *("-append", "console=ttyS0 loglevel=1 panic=-1"),
            ],
            stdin=subprocess.DEVNULL,
            text=True,
            timeout=timeout_s,
        )
