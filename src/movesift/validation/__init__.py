"""Detection and repair of input errors, by checking a recording against itself. See docs/mistakes.md."""
