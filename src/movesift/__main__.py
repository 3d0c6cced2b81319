"""`python -m movesift`."""

from movesift.cli.app import run

run()
