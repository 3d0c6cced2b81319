"""Accuracy, speed and memory, compared with other implementations. See docs/benchmarks.md."""
