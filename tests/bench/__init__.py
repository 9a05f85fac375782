"""Benchmarks and the demo. See docs/benchmarks.md."""
