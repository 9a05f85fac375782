# SPDX-License-Identifier: Apache-2.0
import pytest

from support.php_pages import PHP_OPTIONS, publish_pages
from support.setups import Setup


@pytest.fixture
def serve_php(serve):
    """A prefork server whose 24 workers are all started, unless told otherwise."""

    def start(memory, *, config="", tls=False, **options):
        options = {"workers": 24, **PHP_OPTIONS, **options}
        options["config"] += "\n" + config
        server = serve(
            Setup("prefork", tls=tls, gateway=True), memory=memory, **options
        )
        publish_pages(server)
        return server

    return start
