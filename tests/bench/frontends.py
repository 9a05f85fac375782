# SPDX-License-Identifier: Apache-2.0
"""nginx with php-fpm as a reference, and HAProxy as a balancer. Each is private."""

import contextlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from support.process import ProcessGroup, find_program, reserve_port, wait_for

_NGINX = """
daemon off;
pid nginx.pid;
worker_rlimit_nofile 16384;
events {{ worker_connections 8192; }}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port} backlog=4096 {ssl};
        ssl_protocols TLSv1.3;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        root "{docroot}";
        location ~ \\.php$ {{
            fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
            fastcgi_param REQUEST_METHOD $request_method;
            fastcgi_param QUERY_STRING $query_string;
            fastcgi_pass unix:php.sock;
        }}
    }}
}}
"""

_PHP_FPM = """
[global]
error_log = {directory}/log
[site]
listen = {directory}/php.sock
listen.mode = 0666
pm = static
pm.max_children = {workers}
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

ECDSA = "ec -pkeyopt ec_paramgen_curve:P-256"
RSA_4096 = "rsa:4096"


def make_certificate(directory: Path, key: str) -> None:
    """Write cert.pem and key.pem."""
    command = (
        f"openssl req -x509 -newkey {key} -nodes"
        " -keyout key.pem -out cert.pem -subj /CN=localhost"
    )
    subprocess.run(command.split(), cwd=directory, capture_output=True, check=True)


@contextlib.contextmanager
def nginx(docroot: Path, tls: bool, php_workers: int) -> Iterator[str]:
    """Yield the URL of an nginx with one process and its default timeout."""
    with _place() as (directory, port), contextlib.ExitStack() as stack:
        # nginx's worker, which is not root, has to reach PHP's socket.
        directory.chmod(0o755)
        make_certificate(directory, ECDSA)
        if php_workers:
            stack.enter_context(
                ProcessGroup(_php_fpm(directory, php_workers), directory / "log")
            )
            wait_for((directory / "php.sock").exists, "php-fpm to listen")
        config = directory / "nginx.conf"
        config.write_text(_NGINX.format(port=port, ssl="ssl" * tls, docroot=docroot))
        command = [find_program("nginx"), "-e", "stderr", "-p", ".", "-c", str(config)]
        with _serving(command, directory, port):
            yield f"{'https' if tls else 'http'}://127.0.0.1:{port}"


def _php_fpm(directory: Path, workers: int) -> list[str]:
    config = directory / "php-fpm.conf"
    user = "user = nobody\n" if os.geteuid() == 0 else ""
    config.write_text(_PHP_FPM.format(directory=directory, workers=workers) + user)
    version = subprocess.check_output(
        [find_program("phpquery"), "-V"], text=True
    ).split()[0]
    return [find_program(f"php-fpm{version}"), "--nodaemonize", "-y", str(config)]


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
