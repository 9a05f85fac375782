"""nginx as a reference and HAProxy as a balancer, each private and on loopback."""

import contextlib
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from support.process import ProcessGroup, find_program, reserve_port, wait_for

_NGINX = """
daemon off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port} {ssl};
        ssl_protocols TLSv1.3;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        root "{docroot}";
    }}
}}
"""

_HAPROXY = """
global
    maxconn 4096
    nbthread 1
listen site
    mode http
    bind 127.0.0.1:{port}
    option forwardfor
    http-reuse {reuse}
    retries 0
    timeout connect 60s
    timeout client 600s
    timeout server 600s
    server httpd 127.0.0.1:{backend_port}
"""

_CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    " -keyout key.pem -out cert.pem -subj /CN=localhost"
)


@contextlib.contextmanager
def nginx(docroot: Path, tls: bool) -> Iterator[str]:
    """Yield the URL of an nginx with one process and its default timeout."""
    with _place() as (directory, port):
        subprocess.run(
            _CERTIFICATE.split(), cwd=directory, capture_output=True, check=True
        )
        config = directory / "nginx.conf"
        config.write_text(_NGINX.format(port=port, ssl="ssl" * tls, docroot=docroot))
        command = [find_program("nginx"), "-e", "stderr", "-p", ".", "-c", str(config)]
        with _serving(command, directory, port):
            yield f"{'https' if tls else 'http'}://127.0.0.1:{port}"


@contextlib.contextmanager
def haproxy(backend_port: int, reuse: str) -> Iterator[str]:
    """Yield the URL of an HAProxy that never retries."""
    with _place() as (directory, port):
        config = directory / "haproxy.cfg"
        config.write_text(
            _HAPROXY.format(port=port, backend_port=backend_port, reuse=reuse)
        )
        with _serving(
            [find_program("haproxy"), "-db", "-f", str(config)], directory, port
        ):
            yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def _place() -> Iterator[tuple[Path, int]]:
    with tempfile.TemporaryDirectory(prefix="aka-") as name, reserve_port() as holder:
        yield Path(name), holder.getsockname()[1]


@contextlib.contextmanager
def _serving(command: Sequence[str], directory: Path, port: int) -> Iterator[None]:
    log = directory / "log"
    with ProcessGroup(command, log) as group:

        def listening() -> bool:
            if not group.running():
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(listening, f"{command[0]} to listen")
        yield
