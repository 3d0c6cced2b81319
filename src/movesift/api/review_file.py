"""Writing `review.csv`. See docs/results.md."""

import csv
from collections.abc import Sequence
from pathlib import Path

from movesift.preprocessing.scan_loader import ScanLoader
from movesift.segmentation.editing.active_learning import compute_world_sphere
from movesift.segmentation.review.suspects import Suspect

REVIEW_FILE = "review.csv"
_COLUMNS = ("rank", "x", "y", "z", "radius", "first_time", "last_time", "points", "reason")


def write_review(path: Path, scans: ScanLoader, suspects: Sequence[Suspect]) -> None:
    """Write a row for each of the ranked `suspects`, in metres in the world frame."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for rank, suspect in enumerate(suspects, start=1):
            centre, radius = compute_world_sphere(scans, suspect)
            lengths = (f"{length:.4f}" for length in (*centre, radius))
            times = (f"{scans.recording.times[index]:.6f}" for index in suspect.frame_range)
            writer.writerow([rank, *lengths, *times, suspect.point_count, suspect.reason.value])
