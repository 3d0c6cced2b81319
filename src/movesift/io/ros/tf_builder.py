"""Building a `TransformTree` from transforms that may be republished, or may change their parent."""

from array import array
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from movesift.geometry.poses import compute_pose_distance, invert_pose, rows_to_poses
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.ros.tf import Link, TransformTree, is_odom_frame
from movesift.io.trajectories import Trajectory, interpolate_poses
from movesift.runtime.arrays import FloatArray, Pose

type _Samples = dict[str, FloatArray]  # By parent: (N, 8) rows of a time and a pose, in time order


class TransformTreeBuilder:
    """Collects transforms in log order.

    Attributes:
        notes: After `build_tree`, by child: how a discontinuity between two of its parents was removed.
    """

    def __init__(self) -> None:
        self.notes: dict[str, str] = {}
        self._static_rows: dict[str, tuple[str, Sequence[float]]] = {}
        self._values: dict[str, dict[str, array[float]]] = defaultdict(
            lambda: defaultdict(lambda: array("d"))
        )

    def add_transform(
        self, time: float, parent_id: str, child_id: str, row: Sequence[float], *, is_static: bool = False
    ) -> None:
        """Add parent_from_child as x, y, z, qx, qy, qz, qw. As in tf2, a static one replaces its predecessor.

        It is ignored if it is not finite, has a zero quaternion, or links a frame to itself.
        """
        if parent_id == child_id or not abs(sum(row)) < np.inf or not any(row[3:]):
            return
        if is_static:
            self._static_rows[child_id] = parent_id, row
        else:
            self._values[child_id][parent_id].extend((time, *row))

    def build_tree(self) -> TransformTree:
        """Return a tree in which each frame has one parent at all times."""
        links = {
            child_id: Link(parent_id, Trajectory(rows_to_poses(np.array([row], float))))
            for child_id, (parent_id, row) in self._static_rows.items()
        }
        samples_by_child = {
            child_id: {parent_id: _sort_samples(values) for parent_id, values in values_by_parent.items()}
            for child_id, values_by_parent in self._values.items()
        }
        for child_id, samples in samples_by_child.items():
            parent_id = max(samples, key=lambda name: samples[name][-1, 0])
            link = Link(parent_id, _make_trajectory(samples[parent_id]))
            if child_id not in links or link.trajectory.times is not None:
                links[child_id] = link
        tree = TransformTree(links)
        for child_id, samples in samples_by_child.items():
            if len(samples) > 1:
                links[child_id] = self._merge_parents(tree, child_id, samples)
        return tree

    def _merge_parents(self, tree: TransformTree, child_id: str, samples: _Samples) -> Link:
        """Express all samples in one parent: of connected ones the lowest, which is the most continuous."""

        def rank_parent(name: str) -> tuple[int, bool, float]:
            ancestor_count = len(samples.keys() & tree.get_chain_to_root(name))
            last_time = samples[name][-1, 0]
            is_concurrent = any(
                samples[name][0, 0] < rows[0, 0] < last_time
                or rows[0, 0] <= samples[name][0, 0] < rows[-1, 0]
                for other_name, rows in samples.items()
                if other_name != name
            )
            return ancestor_count, is_concurrent and is_odom_frame(name), last_time

        parent_id, *other_ids = sorted(samples, key=rank_parent, reverse=True)
        times, poses = samples[parent_id][:, 0], rows_to_poses(samples[parent_id][:, 1:])
        for other_id in other_ids:
            if not len(rows := _select_uncovered(samples[other_id], times)):
                continue
            other_times, other_poses = rows[:, 0], rows_to_poses(rows[:, 1:])
            if tree.is_connected(other_id, parent_id):
                other_poses = (
                    tree.lookup_poses(other_id, other_times, parent_id, extrapolate=False) @ other_poses
                )
            elif (offset := _estimate_offset(times, poses, other_times, other_poses)) is not None:
                other_poses = offset @ other_poses
                self.notes[child_id] = (
                    f"The parent of '{child_id}' in tf changes between '{other_id}' and '{parent_id}', which "
                    "have no link. The two parts of its trajectory are joined at constant velocity."
                )
            times, poses = np.concatenate([times, other_times]), np.concatenate([poses, other_poses])
            order = np.argsort(times, kind="stable")
            times, poses = times[order], poses[order]
        return Link(parent_id, _collapse_constant(Trajectory(poses, times)))


def _sort_samples(values: array[float]) -> FloatArray:
    rows = np.frombuffer(values).reshape(-1, 8)
    return rows[np.argsort(rows[:, 0], kind="stable")]


def _make_trajectory(rows: FloatArray) -> Trajectory:
    return _collapse_constant(Trajectory(rows_to_poses(rows[:, 1:]), rows[:, 0]))


def _collapse_constant(trajectory: Trajectory) -> Trajectory:
    poses, times = trajectory
    assert times is not None
    is_static = np.abs(poses - poses[0]).max() < CONFIG.static_transform_tolerance or not np.ptp(times)
    return Trajectory(poses[-1:]) if is_static else trajectory


def _select_uncovered(rows: FloatArray, times: FloatArray) -> FloatArray:
    """Return the samples outside the span of `times` or in its gaps. Others are a concurrent publisher's."""
    period_s = np.median(np.diff(times)) if len(times) > 1 else 0
    padded_times = np.concatenate([[-np.inf], times, [np.inf]])
    steps_s = np.diff(padded_times)[np.searchsorted(times, rows[:, 0])]
    uncovered_rows = rows[(steps_s > CONFIG.min_parent_gap_periods * period_s) & ~np.isin(rows[:, 0], times)]
    if 0 < len(uncovered_rows) < len(rows) / 2 and np.ptp(uncovered_rows[:, 0]) < CONFIG.min_extrapolation_s:
        return rows[:0]  # A concurrent publisher that starts or stops slightly apart
    return uncovered_rows


def _estimate_offset(
    times: FloatArray, poses: FloatArray, other_times: FloatArray, other_poses: FloatArray
) -> Pose | None:
    """Return parent_from_other that makes the trajectory continuous, or None if the identity does."""
    after = np.searchsorted(times, other_times)
    neighbours = np.stack([after - 1, after]).clip(0, len(times) - 1)
    junction = np.abs(times[neighbours] - other_times).min(axis=0).argmin()
    nearest = np.abs(times - other_times[junction]).argsort()[:2]
    predicted = interpolate_poses(Trajectory(poses[nearest], times[nearest]), other_times[[junction]])[0]
    distance_m, angle_rad = compute_pose_distance(predicted, other_poses[junction])
    step_m, step_rad = compute_pose_distance(predicted, poses[nearest[0]])
    # The prediction is uncertain by up to the motion that it extrapolates.
    if (
        distance_m <= step_m + CONFIG.max_junction_error_m
        and angle_rad <= step_rad + CONFIG.max_junction_error_rad
    ):
        return None
    return predicted @ invert_pose(other_poses[junction])
