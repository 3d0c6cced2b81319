"""`models/body_ID.npz`: a body's keyframes, by which a later run re-identifies it."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from fnmatch import fnmatch
from functools import partial
from itertools import count, takewhile
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from movesift.core.frame import NON_RIGID_ID, STATIC_BODY_ID
from movesift.geometry.poses import validate_poses
from movesift.rigid.registration.templates import build_template
from movesift.rigid.tracks.reidentification import BodyModel, require_models
from movesift.rigid.tracks.track import Keyframe
from movesift.runtime.errors import MovesiftError, report_full_disk, require_version
from movesift.storage.codec import read_arrays, translate_decode_errors, validate_arrays, write_arrays
from movesift.storage.locking import LOCK_NAME, hold_lock, replace_atomically
from movesift.storage.output_guard import check_output_file
from movesift.storage.result_reader import ResultReader, is_result_directory
from movesift.storage.schemas import MODEL_ARRAYS, MODEL_POINTS_KEY, MODEL_VERSION, ArraySchema, ArraySpec

_MIN_POINT_COUNT = 4  # In a level of a keyframe


def save_models(
    folder: str | PathLike[str], models: Mapping[int, BodyModel], *, overwrite: bool = False
) -> None:
    """Write `body_ID.npz` for each of the `models` of a tracker or a result: all of them, or none."""
    require_models(models)
    directory = Path(folder)
    with report_full_disk(directory), ExitStack() as replacements:
        directory.mkdir(parents=True, exist_ok=True)
        replacements.enter_context(hold_lock(directory / LOCK_NAME))
        for body_id, model in models.items():
            path = directory / f"body_{body_id}.npz"
            check_output_file(path, "model of a body", partial(_is_model, path), overwrite=overwrite)
            write_model(replacements.enter_context(replace_atomically(path)), body_id, model)


def load_models(*paths: str | PathLike[str]) -> dict[int, BodyModel]:
    """Read models by body ID, from model files, directories of them, or result directories."""
    models: dict[int, BodyModel] = {}
    for path in map(Path, paths):
        if not (new_models := dict(_read_models_at(path))):
            raise MovesiftError(f"{path}: no models/body_ID.npz. Give a result of bodies that found some.")
        if repeated_ids := new_models.keys() & models.keys():
            raise MovesiftError(
                f"{path}: another model has the ID {min(repeated_ids)} too. Give only one of them."
            )
        models |= new_models
    return models


def list_model_files(path: Path) -> list[Path]:
    """The files that `load_models(path)` may read."""
    if path.is_file():
        return [path.with_suffix(".npz")]
    return sorted(path.glob("body_*.npz")) or sorted(path.glob("models/body_*.npz"))


def read_result_models(reader: ResultReader) -> dict[int, BodyModel]:
    """The models that a result wrote."""
    paths = sorted(path for path in reader.paths if fnmatch(path, "models/body_*.npz"))
    return dict(reader.read_file(path, _read_model) for path in paths)


def write_model(path: Path, body_id: int, model: BodyModel) -> None:
    """Write one file."""
    points = {
        MODEL_POINTS_KEY.format(keyframe=index, level=level): level_points
        for index, keyframe in enumerate(model.keyframes)
        for level, level_points in enumerate(keyframe.template.levels)
    }
    arrays: dict[str, ArrayLike] = {
        "version": MODEL_VERSION,
        "id": body_id,
        "chroma": model.chroma,
        "merit": model.mean_fit_quality,
        "pose": model.camera_from_body,
        "eyes": [keyframe.body_from_camera for keyframe in model.keyframes],
        "areas": [keyframe.template.pixel_count for keyframe in model.keyframes],
    }
    write_arrays(path, arrays | points, _build_schema(list(points)))


def _read_models_at(path: Path) -> Iterator[tuple[int, BodyModel]]:
    result_directory = (
        path.absolute().parent if path.name == "models" and not is_result_directory(path) else path
    )
    if is_result_directory(result_directory):  # Its manifest shows a model that is missing.
        yield from read_result_models(ResultReader(result_directory)).items()
        return
    files = list_model_files(path)
    if len(models := dict(map(_read_model, files))) < len(files):
        raise MovesiftError(f"{path}: two of its models have the same ID. Give only one of them.")
    yield from models.items()


def _build_schema(point_keys: list[str]) -> ArraySchema:
    return MODEL_ARRAYS | {key: ArraySpec("f4", (key, 9)) for key in point_keys}


def _is_model(path: Path) -> bool:
    with suppress(MovesiftError, OSError):
        return MODEL_ARRAYS.keys() <= read_arrays(path).keys()
    return False


def _read_model(path: Path) -> tuple[int, BodyModel]:
    arrays = read_arrays(path)
    with translate_decode_errors(path, "Give a model of a body that movesift wrote"):
        require_version(int(arrays["version"]), MODEL_VERSION, "model", path)
        point_keys = [
            list(
                takewhile(
                    arrays.__contains__, (MODEL_POINTS_KEY.format(keyframe=index, level=n) for n in count())
                )
            )
            for index in range(len(arrays["areas"]))
        ]
        validate_arrays(arrays, _build_schema([key for keys in point_keys for key in keys]))
        keyframes = []
        for keys, pose, area in zip(
            point_keys, validate_poses(arrays["eyes"], path), arrays["areas"], strict=True
        ):
            levels = [np.ascontiguousarray(arrays[key]) for key in keys]
            if not levels or any(
                len(rows) < _MIN_POINT_COUNT or not np.isfinite(rows).all() for rows in levels
            ):
                raise ValueError("a keyframe has too few finite points")
            keyframes.append(
                Keyframe(build_template(levels, int(area), is_body=True), pose, None, np.zeros(2))
            )
        if not keyframes or not STATIC_BODY_ID < (body_id := int(arrays["id"])) < NON_RIGID_ID:
            raise ValueError("it has no keyframes, or no valid ID")
    pose = validate_poses(arrays["pose"][None], path)[0]
    return body_id, BodyModel(keyframes, arrays["chroma"], float(arrays["merit"]), pose)
