"""The `state/` of a result of `bodies`, and its tables, trajectories, meshes and joints."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from movesift.core.fields import RGB, XYZ, name_columns
from movesift.core.frame import STATIC_BODY_ID
from movesift.core.recording import Recording
from movesift.io.clouds.ply import read_ply_triangles, write_ply
from movesift.io.trajectories import write_trajectory
from movesift.rigid.joints import Joint
from movesift.rigid.meshing import BodyMesh
from movesift.rigid.tracker import PoseEstimate, TrackingResult
from movesift.runtime.arrays import AnyArray, BodyId, Poses, Times
from movesift.runtime.errors import require_version
from movesift.storage.codec import encode_record, parse_document, read_arrays, validate_arrays, write_arrays
from movesift.storage.migrations import migrate_motion_arrays
from movesift.storage.result_reader import ResultReader
from movesift.storage.schemas import MOTION_ARRAYS, STATE_VERSION, BodiesRun, BodyStateRecord, JointRecord

JOINTS_PATH = "joints.json"
MESH_PATH_TEMPLATE = "models/body_{}_mesh.ply"


def write_body_state(directory: Path, recording: Recording, frames: Sequence[TrackingResult]) -> None:
    """Write into a result directory."""
    pose_rows = [
        (index, body_id, *pose.ravel())
        for index, frame in enumerate(frames)
        for body_id, pose in frame.bodies.items()
    ]
    twist_rows = [
        (index, frame.time, body_id, *twist)
        for index, frame in enumerate(frames)
        for body_id, twists in frame.unfixed.items()
        for twist in twists
    ]
    estimate_rows = [
        (index, body_id, estimate.tracked, *estimate.pose.ravel(), *estimate.covariance.ravel())
        for index, frame in enumerate(frames)
        for body_id, estimate in frame.estimates.items()
    ]
    arrays = {
        "times": recording.times,
        "camera": np.array([frame.camera for frame in frames]),
        "lost": np.array([frame.lost for frame in frames]),
        "dropped": np.array([frame.dropped for frame in frames]),
        "estimates": np.reshape(estimate_rows, (-1, 55)),
        "bodies": np.reshape(pose_rows, (-1, 18)),
        "unfixed": np.reshape(twist_rows, (-1, 9)),
    }
    (directory / "state").mkdir()
    write_arrays(directory / "state" / "motion.npz", arrays, MOTION_ARRAYS)
    state = BodyStateRecord(
        STATE_VERSION, has_timestamps=recording.has_timestamps, frame_names=list(recording.names)
    )
    (directory / "state" / "state.json").write_bytes(encode_record(state))
    formats, header = ["%d", "%.6f", "%d", *["%.3f"] * 6], "frame,time,id,rx,ry,rz,tx,ty,tz"
    np.savetxt(directory / "unfixed.csv", arrays["unfixed"], formats, ",", header=header, comments="")
    _write_states_csv(directory / "states.csv", frames)


def read_body_state(reader: ResultReader, run: BodiesRun) -> tuple[Recording, list[TrackingResult]]:
    """The inverse of `write_body_state`, without masks. The recording cannot read its frames."""
    state = reader.read_file("state/state.json", _parse_state)
    arrays = reader.read_file("state/motion.npz", partial(_parse_motion, run.release))
    times, is_lost, is_dropped = (arrays[key].tolist() for key in ("times", "lost", "dropped"))
    frames = [
        TrackingResult(time, np.empty((0, 0), np.uint16), camera, {}, {}, lost, {}, dropped)
        for time, camera, lost, dropped in zip(times, arrays["camera"], is_lost, is_dropped, strict=True)
    ]
    for row in arrays["estimates"]:
        estimate = PoseEstimate(row[3:19].reshape(4, 4), row[19:].reshape(6, 6), bool(row[2]))
        frames[int(row[0])].estimates[int(row[1])] = estimate
    for row in arrays["bodies"]:
        frames[int(row[0])].bodies[int(row[1])] = row[2:].reshape(4, 4)
    for row in arrays["unfixed"]:
        twists = frames[int(row[0])].unfixed
        twists[int(row[2])] = np.vstack([twists.get(int(row[2]), np.empty((0, 6))), row[3:]])
    return Recording([], state.frame_names, arrays["times"], state.has_timestamps), frames


def append_trajectory(directory: Path, body_id: BodyId, times: Times, poses: Poses) -> None:
    """Add poses to the file of a body in a result directory, or to the camera's for `STATIC_BODY_ID`."""
    name = "camera" if body_id == STATIC_BODY_ID else f"body_{body_id}"
    write_trajectory(directory / "trajectories" / f"{name}.txt", times, poses, append=True)


def write_mesh(path: Path, mesh: BodyMesh) -> None:
    """Write a binary PLY file with vertex colours."""
    write_ply(
        path, [name_columns(XYZ, mesh.vertices) | name_columns(RGB, mesh.colours)], lambda: [mesh.faces]
    )


def read_mesh(path: Path) -> BodyMesh:
    """The inverse of `write_mesh`."""
    rows, faces = read_ply_triangles(path)
    vertices, colours = (np.column_stack([rows[name] for name in names]) for names in (XYZ, RGB))
    return BodyMesh(vertices, faces, colours)


def write_joints(path: Path, joints: Sequence[Joint]) -> None:
    """Write a JSON list, with a line for each joint."""
    lines = [encode_record(JointRecord(**joint._asdict())).decode() for joint in joints]
    path.write_text(f"[{',\n '.join(lines)}]\n", encoding="ascii")


def read_joints(path: Path) -> list[Joint]:
    """The inverse of `write_joints`."""
    records = msgspec.json.decode(path.read_bytes(), type=list[JointRecord])
    return [Joint(**msgspec.structs.asdict(record)) for record in records]


def _write_states_csv(path: Path, frames: Sequence[TrackingResult]) -> None:
    lines = ["frame,time,id,state,sd_rx,sd_ry,sd_rz,sd_tx,sd_ty,sd_tz"]
    for index, frame in enumerate(frames):
        for body_id, (_, covariance, is_tracked) in sorted(frame.estimates.items()):
            state = "lost" if not is_tracked else "dropped" if frame.dropped else "tracked"
            deviations = ",".join(f"{value:.3g}" for value in np.sqrt(covariance.diagonal().clip(0)))
            lines.append(f"{index},{frame.time:.6f},{body_id},{state},{deviations}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _parse_state(path: Path) -> BodyStateRecord:
    state = parse_document(path.read_bytes())
    require_version(state["version"], STATE_VERSION, "state", path)
    return msgspec.convert(state, BodyStateRecord)


def _parse_motion(release: str, path: Path) -> dict[str, AnyArray]:
    arrays = migrate_motion_arrays(read_arrays(path), release)
    validate_arrays(arrays, MOTION_ARRAYS)
    return arrays
