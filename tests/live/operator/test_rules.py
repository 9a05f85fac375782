# SPDX-License-Identifier: Apache-2.0
"""AdaptiveKeepAliveQueue, as an operator writes it."""

import pytest

from support.httpd import Httpd

RULE = "AdaptiveKeepAliveQueue"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("", "expected a path"),
        ("/search", "at least one of first"),
        ("^/search last", "'^/search' in"),
        ("/search max=0", "'max=0' in"),
        (f"/search first\n{RULE} /search last", "not both"),
    ],
)
def test_a_bad_rule_fails_the_config_test(value, cause):
    result = Httpd(tls=False, config=f"{RULE} {value}").configtest()
    assert result.returncode == 1
    assert RULE in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(("mpm", "warns"), [("prefork", False), ("event", True)])
def test_a_rule_without_a_queue_gets_a_warning(mpm, warns):
    config = f'{RULE} "/a?b=c" Last max=2 wait=5'
    result = Httpd(mpm=mpm, tls=False, config=config).configtest()
    assert result.returncode == 0
    assert ("AKA0024" in result.stderr) == warns
