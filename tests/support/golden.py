"""The files that released versions wrote. See tests/regression/generate_golden_files.py."""

import shutil
from pathlib import Path

import numpy as np

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "regression" / "golden"


def extract_golden_files(name, directory):
    """Extract an archive into `directory`, and return its expected values."""
    (archive,) = GOLDEN_DIRECTORY.glob(f"{name}.[tz]*")
    shutil.unpack_archive(archive, directory)
    (directory / "result" / ".movesift-editor.lock").unlink(missing_ok=True)
    if not (directory / "expected.npz").exists():
        return {}
    with np.load(directory / "expected.npz") as expected:
        return dict(expected)
