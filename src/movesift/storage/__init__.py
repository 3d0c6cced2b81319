"""Stored formats: their schemas and migrations, and safe reading and writing. See docs/results.md."""
