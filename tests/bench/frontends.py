# SPDX-License-Identifier: Apache-2.0
"""The programs beside httpd: nginx, php-fpm and HAProxy. Each is private."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from support.certificates import self_signed
from support.process import ProcessGroup, find_program, reserve_port, wait_for

_NGINX = """
daemon off;
pid nginx.pid;
worker_processes auto;
worker_rlimit_nofile 16384;
events {{ worker_connections 8192; }}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    include /etc/nginx/mime.types;
    keepalive_requests 1000000;
    ssl_protocols TLSv1.3;
    ssl_certificate {identity};
    ssl_certificate_key {identity};
    {upstream}
    server {{
        listen {address}:{port} backlog=4096 {ssl};
        {site}
    }}
    {hosts}
}}
"""

_NGINX_HOST = """
server {{
    listen {address}:{port};
    server_name {name};
    {site}
}}
"""

_NGINX_APPLICATION = """
gzip on;
index index.php;
location / { try_files $uri $uri/ /index.php$is_args$args; }
"""

_NGINX_PHP = """
location ~ ^(.+?\\.php)(/|$) {{
    include /etc/nginx/fastcgi_params;
    fastcgi_param SCRIPT_FILENAME $document_root$1;
    fastcgi_pass unix:{socket};
}}
"""

_NGINX_PROXY = """
location / {
    proxy_pass http://httpd;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    # A second try would hide a close that crossed a request.
    proxy_next_upstream off;
}
"""

# Where it grows on demand, it keeps as many spare workers as Debian's prefork.
_PHP_FPM = """
[global]
error_log = {directory}/log
[site]
listen = {directory}/php.sock
listen.mode = 0666
listen.backlog = 4096
pm = {manager}
pm.max_children = {workers}
pm.start_servers = 5
pm.min_spare_servers = 5
pm.max_spare_servers = 10
"""

_HAPROXY = """
global
    maxconn 4096
    nbthread 1
listen site
    mode http
    bind {address}:{port} {ssl}
    option forwardfor
    retries 0
    timeout connect 60s
    timeout client 600s
    timeout server 600s
    server httpd {backend}
"""


@dataclass(frozen=True)
class Place:
    """Where a server listens."""

    tls: bool
    address: str = "127.0.0.1"
    #: A command that execs its arguments in the server's network namespace.
    prefix: Sequence[str] = ()
    #: A file with a key and its certificate. By default, new ones are made.
    identity: Path | None = None


@dataclass(frozen=True)
class Service:
    pid: int
    #: A URL, or the path of a Unix socket.
    at: str


def make_certificate(directory: Path) -> None:
    """Write cert.pem and key.pem."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        " -keyout key.pem -out cert.pem -subj /CN=localhost"
    )
    subprocess.run(command.split(), cwd=directory, capture_output=True, check=True)


@contextlib.contextmanager
def php_fpm(workers: int, on_demand: bool) -> Iterator[Service]:
    version = subprocess.check_output([find_program("phpquery"), "-V"], text=True)
    with _directory() as directory:
        config, socket = directory / "php-fpm.conf", directory / "php.sock"
        manager = "dynamic" if on_demand else "static"
        config.write_text(
            _PHP_FPM.format(directory=directory, manager=manager, workers=workers)
            + ("user = nobody\n" if os.geteuid() == 0 else "")
        )
        program = find_program(f"php-fpm{version.split()[0]}")
        command = [program, "--nodaemonize", "-y", str(config)]
        with ProcessGroup(command, directory / "log") as group:
            wait_for(socket.exists, "php-fpm to listen")
            yield Service(group.pid, str(socket))


def nginx(
    place: Place, docroot: Path, php: Service | None, hosts: Mapping[str, Path]
) -> contextlib.AbstractContextManager[Service]:
    """As people run it: a process for each CPU, HTTP/2, and its own 75 s timeout."""
    scripts = _NGINX_PHP.format(socket=php.at) if php else ""
    sites = {
        name: f'root "{root}"; {_NGINX_APPLICATION} {scripts}'
        for name, root in hosts.items()
    }
    return _nginx(place, f'root "{docroot}"; {scripts}', sites)


def nginx_proxy(
    place: Place, backend: str
) -> contextlib.AbstractContextManager[Service]:
    """It keeps more connections to the backend than a small pool has workers."""
    upstream = f"upstream httpd {{ server {backend}; keepalive 32; }}"
    return _nginx(place, _NGINX_PROXY, {}, upstream)


@contextlib.contextmanager
def _nginx(
    place: Place, site: str, hosts: Mapping[str, str], upstream: str = ""
) -> Iterator[Service]:
    with _directory() as directory, reserve_port() as holder:
        port = holder.getsockname()[1]
        config = directory / "nginx.conf"
        config.write_text(
            _NGINX.format(
                address=place.address,
                port=port,
                ssl="ssl http2" * place.tls,
                identity=place.identity or self_signed(directory, "localhost"),
                hosts="".join(
                    _NGINX_HOST.format(
                        address=place.address, port=port, name=name, site=own
                    )
                    for name, own in hosts.items()
                ),
                site=site,
                upstream=upstream,
            )
        )
        command = [find_program("nginx"), "-e", "stderr", "-p", ".", "-c", str(config)]
        with _serving(command, directory, place, port) as service:
            yield service


@contextlib.contextmanager
def haproxy(place: Place, backend: str) -> Iterator[Service]:
    """It never retries, and reuses connections as it does by default."""
    with _directory() as directory, reserve_port() as holder:
        port = holder.getsockname()[1]
        identity = place.identity or self_signed(directory, "localhost")
        config = directory / "haproxy.cfg"
        ssl = f"ssl crt {identity}" * place.tls
        config.write_text(
            _HAPROXY.format(address=place.address, port=port, ssl=ssl, backend=backend)
        )
        command = [find_program("haproxy"), "-db", "-f", str(config)]
        with _serving(command, directory, place, port) as service:
            yield service


PROXIES = {"nginx": nginx_proxy, "haproxy": haproxy}


@contextlib.contextmanager
def _directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="aka-") as name:
        # The workers are not root.
        Path(name).chmod(0o755)
        yield Path(name)


@contextlib.contextmanager
def _serving(
    command: Sequence[str], directory: Path, place: Place, port: int
) -> Iterator[Service]:
    log = directory / "log"
    with ProcessGroup([*place.prefix, *command], log) as group:

        def listening() -> bytes:
            if not group.running():
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            listeners = [find_program("ss"), "-Hltn", "sport", f":{port}"]
            return subprocess.check_output([*place.prefix, *listeners])

        wait_for(listening, f"{command[0]} to listen")
        scheme = "https" if place.tls else "http"
        yield Service(group.pid, f"{scheme}://{place.address}:{port}")
