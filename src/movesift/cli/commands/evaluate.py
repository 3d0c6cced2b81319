"""`movesift evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from movesift.cli.console import print_result, print_status
from movesift.cli.options import JsonOption


def evaluate_result(
    result: Path,
    truth: Path,
    /,
    *,
    input_path: Annotated[Path | None, Parameter(name="--input")] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a result against ground truth.

    Args:
        result: A result directory.
        truth: A ground-truth directory with the same layout. Label 0 is not scored.
        input_path: The recording, for the voxel scores. By default TRUTH/../input.
        as_json: Print only JSON.
    """
    from movesift.metrics.evaluation import score_result

    scores = score_result(result, truth, input_path=input_path, report_omission=print_status)
    if as_json:
        print_result(json.dumps(scores))
    else:
        print_result("\n".join(f"{name:18} {value:g}" for name, value in scores.items()))
