"""Runs that are interrupted, that fill the disk, or that use a Dask cluster."""

import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import movesift
from movesift import MovesiftError
from movesift.api import segmentation_files
from movesift.cli.app import main
from movesift.cli.commands import segment as segment_command
from movesift.io.clouds.kitti import write_frame_labels
from movesift.runtime import dask_executor, spill
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.outdoor_scenes import build_street_scene
from movesift.storage.checkpoint import StageLog
from movesift.storage.locking import create_temporary_directory, share_with_workers
from tests.support.dask_cluster import start_dask_cluster


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("long")
    SpinningLidar(column_count=400).record_scene(build_street_scene(7, 5), 70).save(directory)
    return directory / "input"


@pytest.fixture(scope="module")
def expected_labels(input_directory):
    return np.concatenate(list(movesift.segment(movesift.load(input_directory)).labels))


def load_labels(directory):
    return np.concatenate(list(movesift.load_result(directory).labels))


def test_an_interrupted_run_resumes(run_command, input_directory, expected_labels, tmp_path, monkeypatch):
    append_item = StageLog.append

    def append_or_interrupt(stage, item):
        if len(stage.get_items()) == 40:
            raise KeyboardInterrupt
        return append_item(stage, item)

    def run_until_interrupted(*options):
        with monkeypatch.context() as patch:
            patch.setattr(StageLog, "append", append_or_interrupt)
            run_command("segment", input_directory, "-o", tmp_path, *options, expected_status=130)

    monkeypatch.setattr(segment_command, "_MIN_CHECKPOINT_FRAME_COUNT", 10)
    run_until_interrupted()
    (stage_path,) = tmp_path.glob(".movesift-resume/*evidence.stage")
    stage_path.write_bytes(stage_path.read_bytes()[:-7])  # As if the process were killed during a write
    stderr = run_command("segment", input_directory, "-o", tmp_path).stderr
    assert "Resumed an interrupted run, which had completed 39 frames" in stderr
    assert "Evidence: 31/31" in stderr  # Only the remaining frames are computed.
    np.testing.assert_array_equal(load_labels(tmp_path), expected_labels)
    assert not list(tmp_path.glob(".movesift-*"))

    run_until_interrupted("--overwrite")
    assert (
        "Resumed"
        not in run_command("segment", input_directory, "-o", tmp_path, "--overwrite", "--cell", 0.25).stderr
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_the_error_names_the_full_disk(run_command, input_directory, tmp_path, monkeypatch):
    def raise_full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(segmentation_files, "write_frame_labels", raise_full_disk)
        stderr = run_command(
            "segment", input_directory, "-o", tmp_path, "--frames", ":5", expected_status=2
        ).stderr
    assert list(tmp_path.iterdir()) == []
    assert f"{tmp_path}: the disk is full" in stderr
    monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("r+b", 0))  # noqa: SIM115
    with pytest.raises(MovesiftError, match=r"the disk is full.*TMPDIR"):
        movesift.segment(movesift.load(input_directory)[:5])


def test_a_task_that_outlives_a_failed_run_leaves_no_file(tmp_path, monkeypatch):
    remove_directory = os.rmdir

    def write_and_remove(*arguments, **options):
        with suppress(FileNotFoundError):
            (directory / "late.label").touch()
        remove_directory(*arguments, **options)

    with create_temporary_directory(tmp_path) as directory:
        monkeypatch.setattr(os, "rmdir", write_and_remove)
    assert list(tmp_path.iterdir()) == []


@pytest.fixture(scope="module")
def cluster():
    with start_dask_cluster(2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def local_directory(input_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("local")
    main(["segment", str(input_directory), "-o", str(directory), "--clouds"])
    return directory


def assert_same_files(directory, expected_directory):
    """The report and run.json differ in their timings."""
    files, expected_files = (
        {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}
        for root in (directory, expected_directory)
    )
    assert files.keys() == expected_files.keys()
    assert {path.name for path in files if files[path] != expected_files[path]} == {"report.html", "run.json"}
    assert not list(directory.glob(".movesift-*"))


def test_workers_write_the_same_files_as_a_local_run(
    run_command, cluster, input_directory, local_directory, expected_labels, tmp_path, monkeypatch
):
    def refuse_to_write(*_):
        raise AssertionError("The client wrote a frame.")

    monkeypatch.setattr(segmentation_files, "write_frame_labels", refuse_to_write)
    monkeypatch.chdir(tmp_path)  # The workers have another working directory.
    run_command("segment", input_directory, "-o", "remote", "--scheduler", cluster[0], "--clouds")
    assert_same_files(tmp_path / "remote", local_directory)
    np.testing.assert_array_equal(load_labels(tmp_path / "remote"), expected_labels)


def test_the_client_writes_if_the_workers_have_another_file_system(
    run_command, cluster, input_directory, local_directory, tmp_path, monkeypatch
):
    written_names = []

    def record_labels(directory, name, labels):
        written_names.append(name)
        write_frame_labels(directory, name, labels)

    monkeypatch.setattr(dask_executor, "_create_probe_file", lambda directory: directory / "unseen")
    monkeypatch.setattr(segmentation_files, "write_frame_labels", record_labels)
    run_command("segment", input_directory, "-o", tmp_path, "--scheduler", cluster[0], "--clouds")
    assert_same_files(tmp_path, local_directory)
    assert len(written_names) == 70


def test_the_client_runs_the_task_of_a_worker_that_lacks_the_directory(cluster, tmp_path):
    (directory := tmp_path / "shared").mkdir()
    with movesift.dask_executor(cluster[0]) as executor, executor.share_directory(directory):
        assert executor.submit(os.getpid).result() != os.getpid()
        with pytest.raises(ZeroDivisionError):
            executor.submit(divmod, 1, 0).result()
        directory.rename(tmp_path / "unmounted")
        assert executor.submit(os.getpid).result() == os.getpid()


def test_a_cluster_gives_the_same_result_even_if_a_worker_dies(
    cluster, input_directory, expected_labels, local_directory, tmp_path
):
    """It is the last test that uses the cluster."""
    address, workers = cluster

    def kill_worker(stage, completed_count, _):
        if (stage, completed_count) == ("Evidence", 1):
            workers[1].kill()

    with movesift.dask_executor(address) as executor, share_with_workers(executor, tmp_path):
        result = movesift.segment(movesift.load(input_directory), executor=executor, progress=kill_worker)
        result.save(tmp_path, movesift.Outputs(clouds=True), executor=executor)
    assert workers[1].poll() is not None
    np.testing.assert_array_equal(np.concatenate(list(result.labels)), expected_labels)
    assert_same_files(tmp_path, local_directory)
