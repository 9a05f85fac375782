# SPDX-License-Identifier: Apache-2.0
"""What the last release reported is still reported, or the changelog names it."""

import json
import re

from support import build
from support.httpd import MODULE
from support.installed import OLD_VERSION, run
from support.setups import GATEWAY

VHOST = """
<VirtualHost 127.0.0.9:1>
    ServerName apart
    AdaptiveKeepAlive Observe
</VirtualHost>
"""


def names_of(serve, build_dir):
    server = serve(GATEWAY[0], build_dir=build_dir, workers=2, config=VHOST)
    assert server.visit().request().status == 200
    names = set()
    for command in ("status", "advise"):
        text = run(build_dir / "akactl", command, "--json", server.pid)
        json.loads(text, object_hook=names.update)
    metrics = run(build_dir / "akactl", "status", "--prometheus", server.pid)
    codes = re.findall(rb"AKA\d{4}", (build_dir / MODULE).read_bytes())
    return {*names, *re.findall(r"# TYPE (\w+)", metrics), *map(bytes.decode, codes)}


def test_the_changelog_has_each_key_metric_and_log_code_that_went(serve, old_build):
    old = names_of(serve, old_build)
    assert {"timeout_ms", "aka_requests_total", "AKA0001"} < old
    changes = (
        (build.ROOT / "CHANGELOG.md").read_text().partition(f"## {OLD_VERSION}")[0]
    )
    named = set(re.findall(r"\w+", changes))
    # A metric is its JSON key with a prefix, so one mention does for both.
    named |= {f"aka_{name}" for name in named}
    missing = old - names_of(serve, build.BUILD) - named
    assert not missing, " ".join(sorted(missing))
