# SPDX-License-Identifier: Apache-2.0
"""What the tests of mpm_itk share."""

ORDERS = {
    "itk_first": ["mpm_itk", "adaptive_keepalive"],
    "itk_last": ["adaptive_keepalive", "mpm_itk"],
}

#: Not the server's own user, and in a range that Debian reserves.
TENANT, OTHER_TENANT = 65001, 65002
