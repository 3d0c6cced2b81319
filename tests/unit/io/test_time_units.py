"""The unit of timestamps in times.txt, in depth.txt and in a cloud's points."""

import numpy as np
import pytest

from movesift import MovesiftError, load
from movesift.core.fields import name_columns
from movesift.io.clouds.ply import write_ply
from movesift.io.images import write_image
from movesift.io.time_units import TimeUnit, convert_times_to_seconds


@pytest.mark.parametrize("unit", TimeUnit)
@pytest.mark.parametrize("start_s", [0, 60, 1700, 3600, 172_800, 1.7e6, 1.7e9])
@pytest.mark.parametrize("period_s", [1 / 30, 0.1, 1])
def test_stream_is_read_correctly_or_rejected(unit, start_s, period_s):
    seconds = start_s + period_s * np.arange(6)
    ticks = seconds if unit == "s" else (seconds * unit.ticks_per_second).round()
    np.testing.assert_allclose(convert_times_to_seconds(ticks, unit, "times.txt"), seconds, atol=1e-3)
    try:
        inferred = convert_times_to_seconds(ticks, None, "times.txt")
    except MovesiftError as error:
        assert "--time-unit" in str(error)  # noqa: PT017
        assert unit != "s"
        assert start_s != 1.7e9
    else:
        np.testing.assert_allclose(inferred, seconds, atol=1e-3)


@pytest.mark.parametrize(
    ("start", "step", "expected_s"),
    [(0, 1e8, 0.1), (3600e9, 1e8, 0.1), (172_800e6, 1e5, 0.1), (1.7e9 + 0.25, 600, 600), (1.7e18, 6e11, 600)],
)
def test_only_plausible_unit_is_inferred(start, step, expected_s):
    seconds = convert_times_to_seconds(start + step * np.arange(6), None, "times.txt")
    np.testing.assert_allclose(np.diff(seconds), expected_s, rtol=1e-6)


@pytest.mark.parametrize(("start", "step", "unit"), [(0, 100, "ms"), (1.7e9, 86400, "s"), (0, 600, "s")])
def test_ambiguous_times_need_the_option_or_a_header(tmp_path, rng, start, step, unit):
    for index in range(3):
        np.save(tmp_path / f"{index}.npy", rng.normal(0, 5, (50, 3)))
    times = start + step * np.arange(3)
    expected = times / TimeUnit(unit).ticks_per_second
    np.savetxt(tmp_path / "times.txt", times)
    with pytest.raises(MovesiftError, match=r"times\.txt.*--time-unit"):
        load(tmp_path)
    np.testing.assert_allclose(load(tmp_path, time_unit=unit).times, expected)
    np.savetxt(tmp_path / "times.txt", times, header=f"time [{unit}]")
    np.testing.assert_allclose(load(tmp_path).times, expected)


@pytest.mark.parametrize(
    ("file_pattern", "point_count", "scan_count", "step", "is_survey"),
    [
        ("velodyne/{}.bin", 50, 3, 300, True),
        ("velodyne/{}.bin", 50, 3, 100, False),
        ("velodyne/{}.bin", 50, 21, 200, False),
        ("scans/{}.npy", 600_000, 3, 300, True),
    ],
)
def test_survey_times_are_seconds(tmp_path, rng, file_pattern, point_count, scan_count, step, is_survey):
    points = rng.uniform(0, 1, (point_count, 4)).astype("f4")
    for index in range(scan_count):
        path = tmp_path / file_pattern.format(index)
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".bin":
            points.tofile(path)
        else:
            np.save(path, points[:, :3])
    times = step * np.arange(scan_count)
    np.savetxt(tmp_path / "times.txt", times)
    if is_survey:
        np.testing.assert_allclose(load(tmp_path).times, times)
    else:
        with pytest.raises(MovesiftError, match="--time-unit"):
            load(tmp_path)
    np.testing.assert_allclose(load(tmp_path, time_unit="ms").times, times / 1000)


def test_unknown_unit_is_rejected(tmp_path):
    with pytest.raises(MovesiftError, match="one of s, ms, us, ns"):
        load(tmp_path, time_unit="minutes")


def test_depth_list_in_milliseconds(tmp_path):
    for name in "ab":
        write_image(tmp_path / f"{name}.png", np.full((48, 64), 5000, np.uint16))
    (tmp_path / "depth.txt").write_text("1000 a.png\n1033 b.png\n")
    with pytest.raises(MovesiftError, match=r"depth\.txt.*--time-unit"):
        load(tmp_path, intrinsics="50,50,32,24")
    assert load(tmp_path, intrinsics="50,50,32,24", time_unit="ms").times.tolist() == [1, 1.033]


@pytest.mark.parametrize("unit", TimeUnit)
@pytest.mark.parametrize("start_s", [0, 1.7e9])
def test_point_timestamps_in_any_unit_are_split_by_rate(tmp_path, rng, unit, start_s):
    stamps = (start_s + np.arange(4000) / 1e4) * unit.ticks_per_second
    write_ply(tmp_path / "a.ply", [name_columns("xyz", rng.normal(0, 5, (4000, 3))) | {"time": stamps}])
    assert len(load(tmp_path / "a.ply", rate=10)) == 4
    assert len(load(tmp_path / "a.ply", rate=10, time_unit=unit.value)) == 4


def test_ambiguous_point_timestamps_are_rejected(tmp_path, rng):
    columns = name_columns("xyz", rng.normal(0, 5, (60_000, 3))) | {"time": np.arange(60_000) / 200}
    write_ply(tmp_path / "a.ply", [columns])
    with pytest.raises(MovesiftError, match="--time-unit"):
        load(tmp_path / "a.ply", rate=10)
    assert len(load(tmp_path / "a.ply", rate=10, time_unit="ms")) == 3
