# SPDX-License-Identifier: Apache-2.0
"""nginx and Varnish in front of a private httpd, as people set them up."""

import contextlib
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from support.httpd import Httpd
from support.process import ProcessGroup, find_program, reserve_port, wait_for


@dataclass(frozen=True)
class Proxy(ABC):
    name: str

    def __str__(self) -> str:
        return self.name

    @contextlib.contextmanager
    def before(self, server: Httpd) -> Iterator[tuple[str, int]]:
        """Yield the address that it listens on."""
        output = server.dir / "proxy.log"
        with reserve_port() as holder:
            front = holder.getsockname()
            with ProcessGroup(self._command(server, front[1]), output) as group:

                def answers() -> bool:
                    assert group.running(), output.read_text()
                    with socket.socket() as probe:
                        return probe.connect_ex(front) == 0

                wait_for(answers, f"{self} to start", 120)
                yield front

    @abstractmethod
    def _command(self, server: Httpd, port: int) -> list[str]:
        """Write its configuration, and return what runs it in the foreground."""


@dataclass(frozen=True)
class Nginx(Proxy):
    upstream: str = ""
    location: str = ""

    def _command(self, server: Httpd, port: int) -> list[str]:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        config = server.dir / "nginx.conf"
        config.write_text(f"""
            daemon off;
            master_process off;
            pid nginx.pid;
            events {{}}
            http {{
                access_log off;
                {" ".join(f"{kind}_temp_path nginx-temp;" for kind in kinds)}
                upstream httpd {{
                    server {server.address}:{server.port};
                    {self.upstream}
                }}
                server {{
                    listen 127.0.0.1:{port};
                    location / {{
                        proxy_pass http://httpd;
                        # A second try would hide a close that crossed a request.
                        proxy_next_upstream off;
                        {self.location}
                    }}
                }}
            }}
        """)
        options = ["-e", "stderr", "-p", str(server.dir), "-c", str(config)]
        return [find_program("nginx"), *options]


@dataclass(frozen=True)
class Varnish(Proxy):
    backend: str = ""
    parameters: tuple[str, ...] = ()

    def _command(self, server: Httpd, port: int) -> list[str]:
        config = server.dir / "default.vcl"
        config.write_text(f"""
            vcl 4.1;
            backend httpd {{
                .host = "{server.address}";
                .port = "{server.port}";
                {self.backend}
            }}
        """)
        return [
            *(find_program("varnishd"), "-F", "-j", "none", "-T", "none"),
            *("-n", str(server.dir / "varnish"), "-s", "malloc,4m", "-l", "2m"),
            *("-a", f"127.0.0.1:{port}", "-f", str(config)),
            *(f"-p{parameter}" for parameter in self.parameters),
        ]


_POOL = "keepalive 32;"
_REUSE = 'proxy_http_version 1.1; proxy_set_header Connection "";'
# What Debian's /etc/nginx/proxy_params sets.
_HEADERS = """
    proxy_set_header Host $http_host;
    proxy_set_header X-Real-IP $remote_addr;
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    proxy_set_header X-Forwarded-Proto $scheme;
"""

NGINX = Nginx("nginx")
NGINX_KEEPALIVE = Nginx("nginx-keepalive", _POOL, _REUSE + _HEADERS)
NGINX_NO_HEADERS = Nginx("nginx-no-headers", _POOL, _REUSE)
#: Passes on a browser's request with nothing to tell the two apart.
NGINX_LIKE_A_BROWSER = Nginx(
    "nginx-like-a-browser",
    _POOL,
    "proxy_http_version 1.1; proxy_set_header Connection keep-alive;",
)

VARNISH = Varnish("varnish")
#: Answers 503 from the first probe that fails.
VARNISH_PROBING = Varnish(
    "varnish-probing",
    """.probe = {
        .url = "/index.html"; .interval = 500ms; .timeout = 20s;
        .window = 1; .threshold = 1; .initial = 1;
    }""",
    ("backend_idle_timeout=30",),
)
