"""The only module that knows old formats. Each `migrate_` function returns a document in the current schema.

| format     | version | written by | difference from the next version                                |
|------------|---------|------------|-----------------------------------------------------------------|
| `run.json` | 1       | 0.1 to 0.4 | no `run_id`, `manifest` or `input.pose_correction`              |
| `state/`   | 1       | 0.1        | `travels` in place of `sensor`                                  |

Releases before 0.4 added keys without raising a version. Only their files may lack those keys.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from movesift.runtime.arrays import AnyArray
from movesift.runtime.errors import MovesiftError, require_version
from movesift.segmentation.editing.edits import Bend, Edit, RegionEdit
from movesift.storage.codec import Document, parse_document, read_arrays, translate_decode_errors
from movesift.storage.schemas import RUN_VERSION, STATE_VERSION, FileDigest

type Locator = Callable[[str], Path]  # From a path relative to the result directory to the file

_NO_EDITS_DIGEST = "4f53cda18c2baa0c"
_CLOUD_DIRECTORIES = ("static", "moving", "tracks")


def migrate_run(run: Document, locate: Locator, source: object) -> Document:
    """Migrate `run.json`."""
    require_version(run["format_version"], RUN_VERSION, "format", source)
    if run["format_version"] == RUN_VERSION:
        return run
    manifest = dict.fromkeys(_list_version_1_files(run, locate), FileDigest(None, None))
    if run["job"] == "segment" and "labels" in run["files"]:  # Labels have no header that shows truncation.
        for index, name in enumerate(_read_state(locate)["names"]):
            row_count = int(read_arrays(locate(f"state/frames/{index:06d}.npz"))["row_count"])
            manifest[f"labels/{name}.label"] = FileDigest(4 * row_count, None)
    if run["job"] in ("segment", "bodies"):
        run = _add_missing_run_keys(run, locate) if _predates_0_4(run["movesift"]) else run
        durations = [run["timings"].get(stage) for stage in ("survey", "evidence", "tracking")]
        run = run | {"run_id": hashlib.sha256(repr(durations).encode()).hexdigest()[:32]}
    if run["job"] == "segment":
        run = run | {"input": run["input"] | {"pose_correction": None}}
    return run | {"format_version": RUN_VERSION, "manifest": manifest}


def migrate_edits(edits: list[Edit], version: int) -> list[Edit]:
    """Migrate those of `edits.json`. In version 1, an edit that adds moving points starts a track."""
    if version > 1:
        return edits
    return [
        msgspec.structs.replace(edit, separate_track=True)
        if isinstance(edit, Bend) or (isinstance(edit, RegionEdit) and edit.label == "moving")
        else edit
        for edit in edits
    ]


def list_written_files(run: Document, locate: Locator) -> list[str]:
    """The files that a result of any version wrote, as far as a damaged one still shows them."""
    if run["format_version"] > 1:
        return list(run["manifest"])
    paths: list[str] = []
    with suppress(MovesiftError, FileNotFoundError), translate_decode_errors(None):
        paths.extend(_list_version_1_files(run, locate))
    return paths


def migrate_segmentation_state(state: Document, release: str, source: object) -> Document:
    """Migrate the `state.json` of `segment`, which `release` wrote."""
    require_version(state["version"], STATE_VERSION, "state", source)
    if state["version"] == 1:
        state["sensor"] = "travelling" if state.pop("travels") else "fixed"
    if _predates_0_4(release):
        return {"noise": 0.0, "dense": False, "shape": [], "others": []} | state
    return state


def migrate_motion_arrays(arrays: dict[str, AnyArray], release: str) -> dict[str, AnyArray]:
    """Migrate the `motion.npz` of `bodies`, which `release` wrote."""
    if _predates_0_4(release):
        return {"dropped": np.zeros(len(arrays["times"]), bool), "estimates": np.empty((0, 55))} | arrays
    return arrays


def _predates_0_4(release: str) -> bool:
    return re.match(r"0\.[0-3]\.", release) is not None


def _read_state(locate: Locator, directory: str = "state") -> Document:
    return parse_document(locate(f"{directory}/state.json").read_bytes())


def _add_missing_run_keys(run: Document, locate: Locator) -> Document:
    inputs = {"reading": {}, "limits": None} | run["input"]
    if run["job"] == "bodies":
        settings = dict.fromkeys(("real_time", "seed", "seed_pose", "exclude", "models"), False)
        return run | {"input": inputs, "settings": settings | run["settings"]}
    state = migrate_segmentation_state(_read_state(locate), run["movesift"], locate("state"))
    inputs |= {"poses": inputs["poses"].partition(";")[0], "sensor": state["sensor"]}
    outputs = {"clouds": False, "track_clouds": False, "cloud_format": None, "map_format": "ply"}
    defaults = {
        "level": np.transpose(state["site"])[:3, :3].round(6).tolist(),
        "outputs": outputs | {"map_voxel": None},
        "edits": _NO_EDITS_DIGEST,
    }
    settings = {"propagation": True, "paper": None} | run["settings"]
    return defaults | run | {"input": inputs, "settings": settings}


def _list_version_1_files(run: Document, locate: Locator) -> Iterator[str]:
    """Derive the files from what the result says of itself: its directories may also hold the user's."""
    yield from (name for name in run["files"] if "." in name and name != "run.json")
    if run["job"] == "simulate":
        yield from _list_simulation_files(locate)
    elif run["job"] in ("segment", "bodies"):
        yield from ("trajectories/camera.txt", "state/state.json")
        names = _read_state(locate)["names"]
        pattern = "labels/{}.label" if "labels" in run["files"] else "masks/{}.png"
        yield from map(pattern.format, names)
        if run["job"] == "segment":
            yield from _list_segment_files(run, locate, names)
        else:
            yield from _list_bodies_files(run, locate)


def _list_segment_files(run: Document, locate: Locator, names: list[str]) -> Iterator[str]:
    clouds = [
        f"{directory}/{path.relative_to(locate(directory)).as_posix()}"
        for directory in _CLOUD_DIRECTORIES
        if directory in run["files"]
        for path in locate(directory).glob("[0-9]*/*" if directory == "tracks" else "*")
    ]
    # The suffix is the input's, which was not stored. It is the one that most files of frames have.
    stems = set(names)
    clouds = [path for path in clouds if Path(path).stem in stems]
    chosen_format = run.get("outputs", {}).get("cloud_format")
    suffixes = Counter(Path(path).suffix for path in clouds).most_common(2)
    if chosen_format or (suffixes and len({count for _, count in suffixes}) == len(suffixes)):
        suffix = f".{chosen_format}" if chosen_format else suffixes[0][0]
        yield from (path for path in clouds if path.endswith(suffix))

    is_edited = run.get("edits", _NO_EDITS_DIGEST) != _NO_EDITS_DIGEST
    yield from ("state/edited/state.json", "state/edited/edits.json") * is_edited
    for directory in ("state", "state/edited")[: 1 + is_edited]:
        yield f"{directory}/recording.npz"
        yield from [f"{directory}/published.npz"] * bool(run["settings"].get("paper"))
        yield from (f"{directory}/frames/{index:06d}.npz" for index in range(len(names)))
        tile_count = _read_state(locate, directory)["tiles"]
        yield from (f"{directory}/field/{index:06d}.npz" for index in range(tile_count))


def _list_bodies_files(run: Document, locate: Locator) -> Iterator[str]:
    yield "state/motion.npz"
    body_ids = np.unique(read_arrays(locate("state/motion.npz"))["bodies"][:, 1]).astype(int).tolist()
    for body_id in body_ids:
        yield from (f"trajectories/body_{body_id}.txt", f"models/body_{body_id}.ply")
    # Not every body has a model, and a model that was given is written even if its body was not seen.
    for path in locate("models").glob("body_*.npz"):
        number = re.fullmatch(r"body_(\d+)", path.stem)
        if number and (int(number[1]) in body_ids or run["settings"].get("models")):
            yield f"models/{path.name}"


def _list_simulation_files(locate: Locator) -> Iterator[str]:
    if locate("input/depth.txt").exists():
        names = [line.partition(" ")[0] for line in locate("input/depth.txt").read_text().splitlines()]
        patterns = ["input/depth/{}.png", "input/rgb/{}.png", "truth/masks/{}.png"]
        others = ["input/depth.txt", "input/rgb.txt", "input/cam_K.txt", "truth/trajectories/camera.txt"]
        others += [
            f"truth/trajectories/{path.name}" for path in locate("truth/trajectories").glob("body_*.txt")
        ]
    else:
        names = [f"{index:06d}" for index in range(len(locate("input/times.txt").read_text().splitlines()))]
        is_kitti = locate("input/velodyne").is_dir()
        patterns = ["input/velodyne/{}.bin" if is_kitti else "input/{}.ply", "truth/labels/{}.label"]
        others = ["input/times.txt", *["input/poses.txt"] * is_kitti]
    paths = [*others, *(pattern.format(name) for pattern in patterns for name in names)]
    return (path for path in paths if locate(path).exists())
