# SPDX-License-Identifier: Apache-2.0
"""mod_php on prefork, where the application runs inside the worker."""

import pytest

from support.parallel import in_parallel
from support.pressure import overfill, pressure
from support.setups import GATEWAY, Setup, pinned

pytestmark = pytest.mark.parametrize(
    "setup", [Setup("prefork", tls=True), Setup("prefork", "shim"), GATEWAY[0]]
)

SCRIPTS = {
    "page.php": 'usleep(50000); echo "page";',
    "form.php": 'echo $_POST["name"];',
    "stream.php": 'echo "sl"; flush(); usleep(1200000); echo "ow";',
    "fetch.php": 'echo file_get_contents(getenv("BACKEND") . "/slow?1.2");',
    "spawn.php": 'echo shell_exec("sleep 1.2; printf slow");',
    "finish.php": """
        register_shutdown_function(function () {
            usleep(200000);
            echo connection_aborted() ? "aborted" : "finished";
        });
        flush();
    """,
}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def serve_php(serve, backend_url, setup):
    def start(**options):
        server = serve(
            setup,
            modules=["php"],
            config="AddHandler application/x-httpd-php .php",
            env={"BACKEND": backend_url},
            **options,
        )
        for name, code in SCRIPTS.items():
            server.publish(name, f"<?php {code}")
        return server

    return start


def assert_scripts_run_to_their_end(server):
    def fetch(name):
        with server.new_client() as client:
            return client.request(f"/{name}.php").body

    names = ["stream", "fetch", "spawn", "finish"]
    assert in_parallel(fetch, names) == [b"slow", b"slow", b"slow", b"finished"]


def test_a_script_s_own_waits_are_not_shortened(serve_php):
    assert_scripts_run_to_their_end(serve_php(policy=pinned("100ms")))


def test_scripts_and_forms_work_under_pressure(serve_php):
    server = serve_php()
    with pressure(server):
        assert_scripts_run_to_their_end(server)
        form = server.connect().request("/form.php", FORM, body=b"name=Ada")
        assert form.body == b"Ada"


def test_readers_of_php_pages_make_room(serve_php, setup):
    server = serve_php(workers=4)
    readers = [server.connect() for _ in range(4)]
    assert [reader.request("/page.php").body for reader in readers] == [b"page"] * 4
    overfill(server)
    assert setup.gateway or not any(reader.is_open() for reader in readers)
