# SPDX-License-Identifier: Apache-2.0
import pytest

from support.work import Site


@pytest.fixture
def start(serve):
    sites = []

    def start_site(*setup, **options):
        sites.append(Site(serve, *setup, **options))
        return sites[-1]

    yield start_site
    for site in sites:
        site.open_gates()
