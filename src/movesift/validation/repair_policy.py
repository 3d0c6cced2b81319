"""The two outcomes of a failed check, and how `--no-repair` changes them."""

from movesift.core.recording import Recording
from movesift.runtime.errors import MovesiftError


def apply_repair(recording: Recording, repaired: Recording, cause: str, action: str) -> Recording:
    """Handle an error whose correction the data determines.

    Returns:
        `repaired` with a warning of `cause` and `action`; if repairs are off, `recording` with a warning.
    """
    return repaired.with_note(f"{cause} {action}") if recording.repair else _warn_unrepaired(recording, cause)


def reject_recording(recording: Recording, cause: str, advice: str) -> Recording:
    """Handle an error whose correction is unknown: raise `MovesiftError`, or if repairs are off, warn."""
    if not recording.repair:
        return _warn_unrepaired(recording, cause)
    raise MovesiftError(
        f"{recording.path or 'recording'}: {cause} {advice} --no-repair uses the input unchanged."
    )


def _warn_unrepaired(recording: Recording, cause: str) -> Recording:
    return recording.with_note(f"{cause} Repairs are off, so the input is used unchanged.")
