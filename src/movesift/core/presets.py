"""The presets of both methods: the default implementation, or the method as published."""

from typing import Literal, get_args

from movesift.runtime.errors import MovesiftError

Preset = Literal["default", "paper"]


def require_preset(preset: str) -> None:
    """Raise unless `preset` is the name of a preset."""
    if preset not in get_args(Preset):
        raise MovesiftError(f"preset is {preset!r}. Give 'default' or 'paper'.")
