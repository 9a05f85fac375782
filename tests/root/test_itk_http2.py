# SPDX-License-Identifier: Apache-2.0
"""Under mpm_itk, the streams of one connection each run as their own tenant."""

import pytest

from support import gateway, http2
from support.itk import ORDERS, OTHER_TENANT, TENANT

CONFIG = f"""
AssignUserID #{TENANT} #{TENANT}
<Location /second.php>
    AssignUserID #{OTHER_TENANT} #{OTHER_TENANT}
</Location>
"""


@pytest.mark.parametrize("order", ORDERS)
def test_each_stream_runs_as_its_own_tenant(serve, order):
    server = http2.start(serve, modules=ORDERS[order], config=CONFIG)
    for name in ("first.php", "second.php"):
        gateway.publish_script(server, name, 'echo digest(); system("id -u");')
    content = gateway.publish_random(server, "big")
    client = http2.Http2Client(server)
    streams = [client.post(path, content) for path in ["/first.php", "/second.php"] * 3]
    expected = [
        f"{gateway.digest(content)}{n}\n".encode() for n in (TENANT, OTHER_TENANT)
    ]
    assert client.bodies([*streams, client.ask("/big")]) == [*expected * 3, content]
