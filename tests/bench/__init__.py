# SPDX-License-Identifier: Apache-2.0
"""Benchmarks and the demo. See docs/benchmarks.md."""
