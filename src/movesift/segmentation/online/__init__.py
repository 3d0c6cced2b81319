"""Moving or static scan by scan, from the past alone. See docs/live.md."""
