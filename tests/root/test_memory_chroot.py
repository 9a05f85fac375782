# SPDX-License-Identifier: Apache-2.0
"""ChrootDir hides /proc, and so the memory budget cannot measure."""

import re

from support.gateway import PLAIN
from support.process import wait_for


def test_it_warns_once_and_every_child_works(serve, tmp_path):
    (tmp_path / "index.html").write_text("hello\n")
    tmp_path.chmod(0o755)
    config = f'ChrootDir "{tmp_path}"\nDocumentRoot /'
    server = serve(PLAIN, memory="1M", config=config, logs=["AKA0040"])
    clients = [server.visit(headers={}) for _ in range(2 * server.workers)]
    assert all(client.is_open() for client in clients)
    wait_for(lambda: "AKA0040" in server.error_log(), "the warning")
    assert server.state()["memory"] == "impossible"
    assert re.findall(r"AKA004\d", server.error_log()) == ["AKA0040"]
