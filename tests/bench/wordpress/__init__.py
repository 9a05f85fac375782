# SPDX-License-Identifier: Apache-2.0
"""Real browsers on Debian's WordPress."""
