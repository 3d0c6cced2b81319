"""`movesift info`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import movesift
from movesift.cli.console import format_depth_scale, print_result, show_progress
from movesift.cli.options import DEFAULT_INPUT_OPTIONS, InputOptions, JsonOption
from movesift.runtime.errors import MovesiftError


def describe_input(
    input: Path, /, *, as_json: JsonOption = False, input_options: InputOptions = DEFAULT_INPUT_OPTIONS
) -> None:
    """Validate an input, and print its properties, the assumptions made, and any problems.

    Args:
        input: As for segment or bodies.
        as_json: Print only JSON.
    """
    with input_options.open_recording(input) as recording, show_progress() as progress:
        description = movesift.describe(recording, progress=progress)
    print_result(json.dumps(description) if as_json else _format_description(description))
    if description["error"]:
        raise MovesiftError(description["error"])


def _format_description(description: Mapping[str, Any]) -> str:
    rows = {
        "Input": description["input"],
        "Frames": f"{description['frames']:,}",
        "Times": _format_times(description["seconds"], description["rate"]),
        **_format_first_frame(description),
        "Poses": _format_poses(description),
    }
    lines = [f"{name:12} {value}" for name, value in rows.items()]
    lines += [
        f"{'' if index else 'Chosen':12} {selection}"
        for index, selection in enumerate(description["selections"])
    ]
    lines += [f"Warning: {warning}" for warning in description["warnings"]]
    if not description["warnings"] and not description["error"]:
        lines.append("No problems found.")
    return "\n".join(lines)


def _format_times(duration_s: float | None, rate_hz: float | None) -> str:
    if duration_s is None:
        return "none, so times are frame indices and speeds are per frame; --rate sets them"
    return f"{duration_s:.2f} s, at {rate_hz:.3g} Hz" if rate_hz else f"{duration_s:.2f} s"


def _format_first_frame(description: Mapping[str, Any]) -> dict[str, str]:
    point_count, finite_count = description["first_frame_points"], description["first_frame_finite_points"]
    rows = {"First frame": f"{description['first_frame']}: {point_count:,} points"}
    if finite_count < point_count:
        rows["First frame"] += f", {finite_count:,} finite"
    if bounds := description["first_frame_bounds"]:
        ranges = zip("xyz", *bounds, strict=True)
        rows["Bounds"] = ", ".join(f"{axis} {low:.3f} to {high:.3f}" for axis, low, high in ranges)
    if description["fields"]:
        rows["Fields"] = " ".join(description["fields"])
    if "image_size" in description:
        width, height = description["image_size"]
        rows["Images"] = f"{width}x{height}, {'with colour' if description['colour'] else 'depth only'}"
        rows["Intrinsics"] = "fx {:g}, fy {:g}, cx {:g}, cy {:g}".format(*description["intrinsics"])
        rows["Depth"] = format_depth_scale(description["depth_scale"], description["median_depth"])
    return rows


def _format_poses(description: Mapping[str, Any]) -> str:
    if not description["poses"]:
        return "none; a run estimates the sensor's motion"
    return (
        f"{description['poses']}, over {description['path_length']:.2f} m; "
        f"points are in the {description['points_in']} frame"
    )
