# SPDX-License-Identifier: Apache-2.0
"""HAProxy, reusing connections and never retrying, while the pool is short."""

import pytest

from support import balancer
from support.setups import HOSTS, Setup

PAUSES_MS = [0, 700, 50, 1200, 200, 500, 100, 400]


@pytest.mark.parametrize(
    ("setup", "recognition"), [case for case in balancer.CASES if case[0] in HOSTS]
)
def test_a_balancer_is_never_closed_on(serve, setup, recognition):
    server = serve(setup, **recognition.server_options())
    _, lost = balancer.sweep(server, recognition, PAUSES_MS)
    assert lost == []


def test_a_balancer_that_nothing_gives_away_is_taken_for_a_browser(serve):
    setup = Setup("prefork")
    server = serve(setup, **balancer.UNRECOGNISED.server_options())
    _, lost = balancer.sweep(server, balancer.UNRECOGNISED, [0, 2000, 0, 2000] * 2)
    assert 2000 in lost
