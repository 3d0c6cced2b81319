"""Validating the user's masks and seed poses, and resampling them to the pyramid's first level."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from movesift.core.frame import MAX_MEDIAN_DEPTH_M, NON_RIGID_ID, STATIC_BODY_ID
from movesift.geometry.poses import validate_poses
from movesift.rigid.registration.pyramid import RgbdPyramid, downsample_image
from movesift.rigid.tracks.lifecycle_config import LifecycleConfig
from movesift.rigid.tracks.seeds import BodySeed
from movesift.runtime.arrays import BodyId, LabelImage, Pose, TrackId
from movesift.runtime.errors import MovesiftError

SeedPoses = ArrayLike | Mapping[int, ArrayLike]
_FIRST_BODY_ID = STATIC_BODY_ID + 1


def validate_mask(mask: ArrayLike, shape: tuple[int, ...], name: str) -> LabelImage:
    """Return the argument `name` as an array. Raise MovesiftError unless it is bool or integer of `shape`."""
    values = np.asarray(mask)
    if values.shape != shape or values.dtype.kind not in "biu":
        raise MovesiftError(
            f"{name}: got {values.dtype} {values.shape}. Give an integer array of shape {shape}."
        )
    return values


def get_next_body_id(body_ids: Mapping[TrackId, BodyId]) -> BodyId:
    """Return the successor of the largest ID in use. It wraps around before `NON_RIGID_ID`."""
    successor = max(body_ids.values(), default=STATIC_BODY_ID) + 1
    return (successor - _FIRST_BODY_ID) % (NON_RIGID_ID - _FIRST_BODY_ID) + _FIRST_BODY_ID


def parse_seeds(
    seed: ArrayLike | None,
    seed_poses: SeedPoses | None,
    shape: tuple[int, ...],
    pyramid: RgbdPyramid,
    known_ids: Mapping[TrackId, BodyId],
    config: LifecycleConfig,
) -> list[BodySeed]:
    """Return a seed for each body in the (H, W) mask `seed`, which must have `shape`.

    Values from 2 are body IDs, as in a result's masks. A binary mask, of 1 or of 255, may match any body.
    """
    if seed is None:
        if seed_poses is not None:
            raise MovesiftError("seed pose: it needs a seed mask.")
        return []
    mask = validate_mask(seed, shape, "seed")
    values = np.unique(mask[mask > 0]).astype(int).tolist()
    if not values:
        raise MovesiftError(
            "seed: the mask is empty, and names 0 bodies. Give None for no seed, and read a "
            "16-bit file without converting it."
        )
    if is_binary := values in ([1], [255]):
        id_by_value = {values[0]: get_next_body_id(known_ids)}
    else:
        id_by_value = {value: value for value in values if STATIC_BODY_ID < value < NON_RIGID_ID}
    if not 0 < len(id_by_value) <= config.max_active_track_count:
        raise MovesiftError(
            f"seed: the mask names {len(id_by_value)} bodies. Give 1 to {config.max_active_track_count}, "
            "each as a value from 2; or one as 1 or 255. JPEG blurs the values, so save it as PNG."
        )
    poses = {} if seed_poses is None else _parse_seed_poses(seed_poses, id_by_value.values())
    downsampled = downsample_image(mask, pyramid)
    if pyramid.exclusion_mask is not None:
        downsampled[pyramid.exclusion_mask] = 0
    return [
        BodySeed(
            body_id,
            downsampled == value,
            poses.get(body_id),
            {
                track_id: known_id
                for track_id, known_id in known_ids.items()
                if is_binary or known_id == body_id
            },
        )
        for value, body_id in id_by_value.items()
    ]


def _parse_seed_poses(seed_poses: SeedPoses, body_ids: Collection[BodyId]) -> dict[BodyId, Pose]:
    if not isinstance(seed_poses, Mapping) and len(body_ids) == 1:
        seed_poses = dict.fromkeys(body_ids, seed_poses)
    if not isinstance(seed_poses, Mapping) or not seed_poses.keys() <= set(body_ids):
        raise MovesiftError(f"seed pose: give a mapping from IDs among {sorted(body_ids)} to poses.")
    poses = {
        body_id: validate_poses(np.asarray(pose)[None], "seed pose")[0]
        for body_id, pose in seed_poses.items()
    }
    if any(np.linalg.norm(pose[:3, 3]) > MAX_MEDIAN_DEPTH_M for pose in poses.values()):
        raise MovesiftError(
            f"seed pose: it lies over {MAX_MEDIAN_DEPTH_M} m from the camera. Give it in metres."
        )
    return poses
