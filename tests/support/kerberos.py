# SPDX-License-Identifier: Apache-2.0
"""A private Kerberos realm with one user, ada, and the service HTTP/localhost."""

import contextlib
import sys
from collections.abc import Iterator, Mapping

from support.installed import public_directory, run
from support.process import ProcessGroup, find_program, reserve_port, wait_for

USER = "ada@TEST"

_CONFIG = """
[libdefaults]
    default_realm = TEST
    dns_lookup_kdc = false
    dns_canonicalize_hostname = false
    qualify_shortname = ""
    udp_preference_limit = 1
    default_keytab_name = {directory}/service.keytab
    default_client_keytab_name = {directory}/user.keytab
    default_ccache_name = MEMORY:tickets
    default_rcache_name = none:
[realms]
    TEST = {{
        kdc = 127.0.0.1:{port}
        kdc_listen = ""
        kdc_tcp_listen = 127.0.0.1:{port}
        database_name = {directory}/principals
        key_stash_file = {directory}/stash
    }}
[logging]
    kdc = STDERR
"""

_PRINT_TOKEN = """
import base64, gssapi
name = gssapi.Name("HTTP@localhost", gssapi.NameType.hostbased_service)
print(base64.b64encode(gssapi.SecurityContext(name=name).step()).decode())
"""


@contextlib.contextmanager
def realm() -> Iterator[dict[str, str]]:
    """Yield the variables that a program needs to belong to it."""
    with public_directory() as directory, reserve_port() as holder:
        config, output = directory / "krb5.conf", directory / "output"
        port = holder.getsockname()[1]
        config.write_text(_CONFIG.format(directory=directory, port=port))
        env = dict.fromkeys(["KRB5_CONFIG", "KRB5_KDC_PROFILE"], str(config))
        run(*_command(env, "kdb5_util"), "create", "-s", "-P", "master")
        for name, keytab in ((USER, "user"), ("HTTP/localhost", "service")):
            path = directory / f"{keytab}.keytab"
            run(*_command(env, "kadmin.local"), "addprinc", "-randkey", name)
            run(*_command(env, "kadmin.local"), "ktadd", "-k", path, name)
            path.chmod(0o644)
        with ProcessGroup([*_command(env, "krb5kdc"), "-n"], output):
            wait_for(lambda: "commencing" in output.read_text(), "the KDC to start")
            yield env


def authorization(env: Mapping[str, str]) -> str:
    """The user's Authorization header."""
    token = run(*_command(env, sys.executable), "-c", _PRINT_TOKEN)
    return f"Negotiate {token.strip()}"


def _command(env: Mapping[str, str], program: str) -> list[str]:
    return ["env", *map("=".join, env.items()), find_program(program)]
