# SPDX-License-Identifier: Apache-2.0
"""hardened_unit.py COMMAND [ARGUMENT...], as root in a new mount namespace.

Runs a command as systemd would run Debian sid's apache2.service (2.4.69-1),
with the three options that hardening guides add to it. systemd itself would
need the machine's cgroups. PrivateTmp= is left out, as test servers live there.
"""

import errno
import mmap
import os
import socket
import subprocess
import sys

import seccomp  # type: ignore[import-not-found]

MOUNTS = """
    # ProtectProc=invisible, ProcSubset=pid
    mount -t proc -o hidepid=invisible,subset=pid proc /proc
    # ProtectSystem=full, ProtectHome=read-only, ProtectKernelTunables=,
    # ProtectControlGroups=
    for path in /usr /etc /home /sys $(findmnt -Rnro TARGET /sys/fs/cgroup); do
        mount --rbind "$path" "$path"
        mount -o remount,bind,ro "$path"
    done
    # InaccessiblePaths=
    mount -t tmpfs -o ro,mode=0 none /root
"""
FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6)


def calls_in(group: str) -> set[str]:
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", group])
    names = [line.strip() for line in listing.decode().splitlines()[1:]]
    return {
        call
        for name in names
        if name and not name.startswith("#")
        for call in (calls_in(name) if name.startswith("@") else [name])
    }


def system_call_filter() -> seccomp.SyscallFilter:
    """SystemCallFilter=@system-service. Loading it sets NoNewPrivileges=."""
    rules = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
    for call in calls_in("@system-service"):
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) >= 0:
            rules.add_rule(seccomp.ALLOW, call)
    return rules


def argument_filter() -> seccomp.SyscallFilter:
    rules = seccomp.SyscallFilter(seccomp.ALLOW)

    def refuse(call: str, error: int, *argument: int) -> None:
        rules.add_rule(seccomp.ERRNO(error), call, seccomp.Arg(*argument))

    # MemoryDenyWriteExecute=
    both = mmap.PROT_WRITE | mmap.PROT_EXEC
    refuse("mmap", errno.EPERM, 2, seccomp.MASKED_EQ, both, both)
    refuse("mprotect", errno.EPERM, 2, seccomp.MASKED_EQ, *[mmap.PROT_EXEC] * 2)
    # RestrictAddressFamilies=
    for family in set(range(max(FAMILIES))) - set(FAMILIES):
        refuse("socket", errno.EAFNOSUPPORT, 0, seccomp.EQ, family)
    refuse("socket", errno.EAFNOSUPPORT, 0, seccomp.GT, max(FAMILIES))
    # RestrictNamespaces=, RestrictRealtime=, LockPersonality=
    for call in ("unshare", "setns", "sched_setscheduler", "personality"):
        rules.add_rule(seccomp.ERRNO(errno.EPERM), call)
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    return rules


def main() -> None:
    filters = [argument_filter(), system_call_filter()]
    subprocess.run(["sh", "-ec", MOUNTS], check=True)
    for each in filters:
        each.load()
    os.execvp(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
