# SPDX-License-Identifier: Apache-2.0
"""HAProxy in front of a private httpd, set up to expose every early close."""

import contextlib
import socket
from collections.abc import Iterator

from support.process import ProcessGroup, find_program, reserve_port, wait_for
from support.setups import Server

#: Where its connections to httpd come from.
SOURCE = "127.0.0.3"

# Checks use plain HTTP, because "inter" is also all the time that a TLS
# handshake would get, however long "timeout check" is.
_CONFIG = """
global
    nbthread 1
    maxconn 400
defaults
    mode http
    retries 0
    timeout connect 20s
    timeout check 20s
    timeout client 600s
    timeout server 600s
listen site
    bind 127.0.0.1:{port}
    http-reuse always
    option httpchk GET /index.html
    source {source}
    {directives}
    default-server check port {plain_port} no-check-ssl inter 500ms fall 1
    server httpd {address}:{httpd_port} {options}
"""


@contextlib.contextmanager
def haproxy(server: Server, directives: str = "") -> Iterator[tuple[str, int]]:
    """Yield the address that it listens on. Raises if a health check failed.

    directives go in the proxy's section.
    """
    config, output = server.dir / "haproxy.cfg", server.dir / "haproxy.log"
    # By default it thins out its idle connections every five seconds.
    options = "pool-purge-delay 600s"
    if server.tls:
        options += f" ssl ca-file {server.certificate}"
    with reserve_port() as holder:
        front = holder.getsockname()
        config.write_text(
            _CONFIG.format(
                port=front[1],
                source=SOURCE,
                directives=directives,
                address=server.address,
                httpd_port=server.endpoint[1],
                plain_port=server.port,
                options=options,
            )
        )
        with ProcessGroup(
            [find_program("haproxy"), "-f", str(config)], output
        ) as group:

            def is_listening() -> bool:
                assert group.running(), output.read_text()
                with socket.socket() as probe:
                    return probe.connect_ex(front) == 0

            wait_for(is_listening, "HAProxy to start")
            yield front
    assert "DOWN" not in output.read_text(), output.read_text()
