"""Every key of every stored format, in its current version.

The keys are fixed: a field whose name differs from its key states the key. A key that is unknown or missing
is an error. To change a schema, raise its version, add a step to `migrations`, and write new golden files.
The records of `edits.json` are the public edit classes, whose field names are fixed by the interface.
"""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import DTypeLike

RUN_VERSION, STATE_VERSION = 2, 2
EDITS_VERSION = 2
MODEL_VERSION = LIVE_VERSION = PACK_VERSION = 1

Count = Annotated[int, Meta(ge=0)]
Length = Annotated[float, Meta(gt=0)]
Row = tuple[float, float, float, float]
Matrix = tuple[Row, Row, Row, Row]
MotionKey = Literal["fixed", "shaken", "travelling"]


class Record(Struct, forbid_unknown_fields=True):
    """A JSON object."""


class ArraySpec(NamedTuple):
    """A member of an `.npz` archive. Dimensions that have the same name must have the same size."""

    dtype: DTypeLike
    shape: tuple[int | str, ...] = ()
    is_optional: bool = False


type ArraySchema = dict[str, ArraySpec]


# run.json


class LoadOptionsRecord(Record, omit_defaults=True):
    """The arguments of `load` that reproduce the frames. Each is stored only if the input format uses it."""

    topic: list[str] | None = None
    rate: float | None = None
    intrinsics: list[float] | None = None
    depth_scale: float | None = None
    colour_intrinsics: list[float] | None = None
    colour_extrinsic: list[list[float]] | None = None


class PointFilterRecord(Record):
    min_range: float = field(name="near")
    max_range: float | None = field(name="far")
    ego_box: tuple[float, ...] | None = field(name="box")
    max_stray_distance: float | None = field(name="stray")


class InputRecord(Record):
    path: str | None
    fingerprint: str
    frame_count: Count = field(name="frames")
    time_unit: Literal["second", "frame"]
    load_options: LoadOptionsRecord = field(name="reading")
    point_filter: PointFilterRecord | None = field(name="limits")
    pose_source: str = field(name="poses")


class PoseCorrectionRecord(Record):
    translation_m: float
    rotation_deg: float


class SegmentInputRecord(InputRecord):
    sensor_motion: MotionKey = field(name="sensor")
    pose_correction: PoseCorrectionRecord | None


class PaperRecord(Record):
    k: int
    r: int
    share: float
    theta_bg: float
    theta_fg: float
    normals: float
    gamma: float
    cost: float
    tau: float
    refinements: int
    seed: int


class SettingsRecord(Record):
    cell: Length | None
    see_through: bool
    pooling: bool
    tracking: bool
    propagation: bool
    field: bool
    refinement: bool
    paper: PaperRecord | None


class OutputsRecord(Record, omit_defaults=True):
    clouds: bool
    track_clouds: bool
    cloud_format: Literal["ply", "pcd", "laz"] | None
    map_format: Literal["ply", "pcd", "laz"]
    map_voxel: float | None
    bag: bool = False


class BodiesSettingsRecord(Record):
    """The last four are whether the argument of `find_bodies` was given."""

    preset: Literal["default", "paper"]
    online: bool
    real_time: bool
    seed: bool
    seed_pose: bool
    exclude: bool
    models: bool


class _JobRecord(Record, tag_field="job"):
    pass


class _ResultRecord(_JobRecord):
    release: str = field(name="movesift")
    run_id: str  # Identifies one computation. Copies and repeated saves keep it.
    timings: dict[str, float]
    warnings: list[str]


class SegmentRun(_ResultRecord, tag="segment"):
    input: SegmentInputRecord
    point_count: Count = field(name="points")
    moving_point_count: Count = field(name="moving_points")
    track_count: Count = field(name="tracks")
    level: list[list[float]]
    settings: SettingsRecord
    outputs: OutputsRecord
    edits_digest: str = field(name="edits")


class BodiesRun(_ResultRecord, tag="bodies"):
    input: InputRecord
    body_count: Count = field(name="bodies")
    has_non_rigid: bool = field(name="non_rigid")
    settings: BodiesSettingsRecord


class SimulateRun(_JobRecord, tag="simulate"):
    pass


class UnpackRun(_JobRecord, tag="unpack"):
    pass


class TrajectoriesRun(_JobRecord, tag="trajectories"):
    pass


Run = SegmentRun | BodiesRun | SimulateRun | UnpackRun | TrajectoriesRun


class FileDigest(NamedTuple):
    """A value of the `manifest`. None is unknown, which only occurs in a migrated version 1."""

    byte_count: Count | None
    crc32: Count | None


class RunEnvelope(Record):
    """The keys of `run.json` besides those of its `Run`."""

    format_version: int
    top_level_names: list[str] = field(name="files")
    manifest: dict[str, FileDigest]  # By POSIX path from the result directory: every file but `run.json`


# state/ of segment


class ScanPatternRecord(Record):
    axes: Matrix
    layering: float
    evenness: float
    column_gap: float
    beam_gap: float
    min_elevation: float = field(name="lowest")
    max_elevation: float = field(name="highest")
    max_range: float = field(name="farthest")


class SensorProfileRecord(Record):
    cell_size: Length = field(name="cell")
    world_from_local: Matrix = field(name="site")
    scan_pattern: ScanPatternRecord | None = field(name="sight")
    sensor_motion: MotionKey = field(name="sensor")
    noise: float
    is_dense: bool = field(name="dense")
    image_shape: tuple[Count, ...] = field(name="shape")
    other_scan_patterns: list[ScanPatternRecord] = field(name="others")


class SegmentationStateRecord(SensorProfileRecord):
    version: int
    tile_count: Count = field(name="tiles")
    has_timestamps: bool = field(name="timed")
    frame_names: list[str] = field(name="names")


TRACK_ROW = np.dtype(
    [("frame", "<i8"), ("time", "<f8"), ("track", "<i8")]
    + [(name, "<f8") for name in ("x", "y", "z", "length", "width", "height", "yaw", "vx", "vy", "vz")]
    + [("points", "<i8"), ("moving_now", "?")]
)
RECORDING_ARRAYS: ArraySchema = {
    "times": ArraySpec("f8", ("frames",)),
    "poses": ArraySpec("f8", ("frames", 4, 4)),
    "boxes": ArraySpec(TRACK_ROW, ("rows",)),
    "to_sensor": ArraySpec("f8", ("frames", 4, 4), is_optional=True),
}
FRAME_ARRAYS: ArraySchema = {
    "row_count": ArraySpec("i8"),
    "invalid": ArraySpec("i4", ("invalid rows",)),
    "rows": ArraySpec("i4", ("rows",)),
    "points": ArraySpec("f4", ("rows", 3)),
    "moving": ArraySpec("?", ("rows",)),
    "sure": ArraySpec("?", ("rows",)),
    "tracks": ArraySpec("i4", ("rows",)),
    "ego": ArraySpec("i4", ("ego rows",), is_optional=True),
    "outliers": ArraySpec("i4", ("outlier rows",), is_optional=True),
}
TILE_ARRAYS: ArraySchema = {"samples": ArraySpec("f4", ("samples", 5))}
PAPER_GRID_ARRAYS: ArraySchema = {
    "values": ArraySpec("f4", ("x", "y", "z")),
    "corner": ArraySpec("f8", (3,)),
    "spacing": ArraySpec("f8"),
}


# state/ of bodies


class BodyStateRecord(Record):
    version: int
    has_timestamps: bool = field(name="timed")
    frame_names: list[str] = field(name="names")


MOTION_ARRAYS: ArraySchema = {
    "times": ArraySpec("f8", ("frames",)),
    "camera": ArraySpec("f8", ("frames", 4, 4)),
    "lost": ArraySpec("?", ("frames",)),
    "dropped": ArraySpec("?", ("frames",)),
    "estimates": ArraySpec("f8", ("estimates", 55)),  # Frame, ID, is tracked, 4x4 pose, 6x6 covariance
    "bodies": ArraySpec("f8", ("poses", 18)),  # Frame, ID, 4x4 pose
    "unfixed": ArraySpec("f8", ("twists", 9)),  # Frame, time, ID, twist
}


# joints.json is a list of these.


class JointRecord(Record):
    parent: Count
    child: Count
    type: Literal["revolute", "prismatic"]
    axis: tuple[float, float, float]
    origin: tuple[float, float, float]
    range: tuple[float, float]
    residual_m: float


# models/body_ID.npz

MODEL_ARRAYS: ArraySchema = {
    "version": ArraySpec("i8"),
    "id": ArraySpec("i8"),
    "chroma": ArraySpec("f8", (2,)),
    "merit": ArraySpec("f8"),
    "pose": ArraySpec("f8", (4, 4)),
    "eyes": ArraySpec("f8", ("keyframes", 4, 4)),
    "areas": ArraySpec("i8", ("keyframes",)),
}
MODEL_POINTS_KEY = "points_{keyframe}_{level}"  # (N, 9) float32, for the levels from 0 of each keyframe


# A live background


class RasterRecord(NamedTuple):
    column_count: Count
    row_count: Count
    min_elevation: float
    row_step: Length
    beam_gap: float
    range_unit: Length


class RangeImageRecord(NamedTuple):
    raster: RasterRecord
    max_range: float
    sensor_from_local: Matrix


class ReferenceRecord(Record):
    frame_index: Count = field(name="number")
    local_from_sensor: Matrix = field(name="pose")
    interframe_motion: tuple[float, float] = field(name="jolt")
    range_images: list[RangeImageRecord] = field(name="outlooks")
    time: float
    is_anchor: bool = field(name="anchor")


class LiveStateRecord(Record):
    version: int
    profile: SensorProfileRecord = field(name="survey")
    settings: SettingsRecord
    absorb_after: float | None
    frame_count: Count = field(name="number")
    clock: float
    period: Length
    has_poses: bool = field(name="posed")
    last_track_id: Count = field(name="last_track")
    ground_placement: tuple[float, float, Length] | None = field(name="ground")  # Grid x, y and spacing
    references: list[ReferenceRecord] = field(name="memories")


LIVE_ARRAYS: ArraySchema = {"state": ArraySpec("u1", ("bytes",)), "pose": ArraySpec("f8", (4, 4))}
LIVE_GROUND_ARRAYS: ArraySchema = {"ground": ArraySpec("f4", ("nodes", "nodes"))}
LIVE_CLOUD_ARRAYS: ArraySchema = {"points": ArraySpec(np.floating, ("points", 3))}
LIVE_IMAGE_ARRAYS: ArraySchema = {
    "depth": ArraySpec("f4", ("height", "width")),
    "colour": ArraySpec("u1", ("height", "width", 3), is_optional=True),
    "intrinsics": ArraySpec("f8", (4,)),
}
LIVE_PIXELS_KEY = "{reference}_{scanner}"  # (rows * columns,) uint32
LIVE_OCCUPANCY_KEY = "{reference}_bits"  # uint8, for a reference that has no range image


# A pack

_GridStep = Annotated[float, Meta(gt=0, lt=1e6)]


class PackManifest(Record):
    version: int
    frame_names: list[str] = field(name="names")
    times: list[float]
    has_timestamps: bool = field(name="timed")
    world_from_sensor: list[list[float]] = field(name="poses")
    world_from_local: list[float] = field(name="site")
    voxel_size: _GridStep = field(name="voxel")
    mover_step: _GridStep = field(name="step")
    block_length: Annotated[int, Meta(gt=0)] = field(name="block")
    tile_block_ranges: list[tuple[int, int]] = field(name="tiles")
