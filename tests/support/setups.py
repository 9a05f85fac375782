# SPDX-License-Identifier: Apache-2.0
"""The matrix of MPM, host and transport, and a server configured for one cell."""

import contextlib
import random
from dataclasses import dataclass
from typing import Any

from support.client import CHROME, Client, Headers
from support.httpd import MPMS, Httpd
from support.process import wait_for

#: So long that a connection which closes during a test was closed by us.
CEILING_S = 60

#: Larger than a slow reader's window, smaller than the server's send buffer.
LARGE_BODY = random.Random(1).randbytes(300_000)


@dataclass(frozen=True)
class Setup:
    mpm: str
    host: str = "module"
    tls: bool = False
    #: For the module on prefork. Without it, AdaptiveKeepAliveShare is Off, and
    #: every connection is direct.
    gateway: bool = False

    @property
    def name(self) -> str:
        where = "gateway" if self.gateway else f"{self.host}-{self.mpm}"
        return f"{where}-{'tls' if self.tls else 'plain'}"


_TLS = (False, True)
#: prefork's defaults.
GATEWAY = [Setup("prefork", "module", tls, gateway=True) for tls in _TLS]

# In all of these, the learned timeout is at work.
MODULE = [Setup(mpm, "module", tls) for mpm in MPMS for tls in _TLS]
SHIM = [Setup(mpm, "shim", tls) for mpm in ("prefork", "worker") for tls in _TLS]
EVERY = MODULE + SHIM
#: Where an idle connection holds a worker.
BLOCKING = [setup for setup in EVERY if setup.mpm != "event"]
BLOCKING_MODULE = [setup for setup in BLOCKING if setup.host == "module"]
PLAIN = [setup for setup in EVERY if not setup.tls]

# The quick tests take the shortest of these that shows all there is to show.
#: Each host on each MPM once.
SAMPLE = [s for s in EVERY if s.tls == ((s.mpm == "worker") == (s.host == "shim"))]
SAMPLE_MODULE = [setup for setup in SAMPLE if setup in MODULE]
SAMPLE_BLOCKING = [setup for setup in SAMPLE if setup in BLOCKING]
SAMPLE_BLOCKING_MODULE = [setup for setup in SAMPLE if setup in BLOCKING_MODULE]
#: Each way to wait for a request: the module's filter, its thread, and the shim.
WAITS = [Setup("prefork", tls=True), Setup("event"), Setup("worker", "shim")]
#: For what the core decides, from what each host tells it.
HOSTS = [Setup("worker"), Setup("prefork", "shim")]
#: For what the module does alike everywhere.
ANY_MODULE = [Setup("worker")]

_SETTINGS = {
    "mode": ("AdaptiveKeepAlive", "AKA_MODE"),
    "policy": ("AdaptiveKeepAlivePolicy", "AKA_POLICY"),
    "minimum": ("AdaptiveKeepAliveMin", "AKA_MIN"),
    "maximum": ("AdaptiveKeepAliveMax", None),
    "protect": ("AdaptiveKeepAliveProtect", "AKA_PROTECT"),
    "share": ("AdaptiveKeepAliveShare", None),
    "memory": ("AdaptiveKeepAliveMemory", None),
}

# Guarded, as the module may not be loaded.
_SHARE_OFF = """
<IfDirective AdaptiveKeepAliveShare>
    AdaptiveKeepAliveShare Off
</IfDirective>
"""

_SITE = """
SendBufferSize 1048576
<Location /echo>
    SetHandler reflector
</Location>
"""


def pinned(timeout: str) -> str:
    """A policy whose window never fills, so that its timeout stays put."""
    return f"knee start={timeout} window=100000"


class Server(Httpd):
    """An Httpd that serves /index.html, /large, and /echo for POST.

    mode, policy, minimum and protect become directives or variables, as the
    host requires. maximum, share and memory reach only the module. Other options
    are Httpd's. Away from the gateway, protect is "none", so that a client on
    this host can be a browser. Pass None for the product's default.
    """

    def __init__(self, setup: Setup, **options: Any) -> None:
        self.setup = setup
        directives = []
        # No extensions for PHP, which loads them in a way that ASan refuses.
        env = {"PHP_INI_SCAN_DIR": "", **options.pop("env", {})}
        if setup.mpm == "prefork" and not setup.gateway:
            directives.append(_SHARE_OFF)
        if not setup.gateway:
            options.setdefault("protect", "none")
        for key, (directive, variable) in _SETTINGS.items():
            if (value := options.pop(key, None)) is None or setup.host == "stock":
                continue
            if setup.host != "shim":
                directives.append(f"{directive} {value}")
            elif variable:
                env.setdefault(variable, value)
        options.setdefault("keepalive_timeout", CEILING_S)
        options["config"] = "\n".join([_SITE, *directives, options.get("config", "")])
        options["modules"] = ["reflector", *options.get("modules", ())]
        super().__init__(
            mpm=setup.mpm, host=setup.host, tls=setup.tls, env=env, **options
        )
        self._clients = contextlib.ExitStack()

    def __enter__(self) -> "Server":
        super().__enter__()
        self.publish("large", LARGE_BODY)
        return self

    def close_clients(self) -> None:
        """Close the connections that connect() has made."""
        self._clients.close()

    def stop(self) -> None:
        # Open connections would make the children linger over them.
        self.close_clients()
        super().stop()

    def __exit__(self, *_: object) -> None:
        self.stop()
        super().__exit__()

    @property
    def endpoint(self) -> tuple[str, int]:
        return self.address, self.tls_port if self.tls else self.port

    def await_exit(self, children: set[int]) -> None:
        wait_for(lambda: children.isdisjoint(self.children()), "old children to exit")

    def publish(self, name: str, content: bytes | str, mode: int = 0o644) -> None:
        path = self.docroot / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)

    def new_client(self, **options: Any) -> Client:
        """A connection that the caller closes. The options are Client's."""
        options.setdefault("address", self.endpoint)
        return Client(certificate=self.certificate if self.tls else None, **options)

    def connect(self, **options: Any) -> Client:
        """A connection that stays open, at our end, until the server stops."""
        return self._clients.enter_context(self.new_client(**options))

    def visit(self, headers: Headers = CHROME, **options: Any) -> Client:
        """A connection that has been served once, and is now idle."""
        client = self.connect(**options)
        response = client.request(headers=headers)
        assert response.status == 200, response
        return client
