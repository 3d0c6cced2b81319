"""No command loses a user's data or returns part of a result, whatever happens around it."""

import errno
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import movesift
from movesift import MovesiftError
from movesift.api.pack_decoding import escape_file_name
from movesift.core.fields import XYZ, name_columns
from movesift.io.clouds.formats import read_cloud
from movesift.io.clouds.las import write_las
from movesift.io.clouds.writing import write_points, write_rows
from movesift.runtime import spill
from movesift.storage.result_reader import ResultReplacedError
from tests.support.files import read_tree
from tests.support.golden import extract_golden_files

# Its processes inherit nothing from the test but these imports, which each would otherwise repeat.
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["pytest", "movesift.api.segment", "movesift.api.pack_decoding"])


@pytest.fixture(scope="module")
def workspace_template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("workspace")
    movesift.simulate("circle", frames=4, points=800).save(directory / "scan")
    result = movesift.segment(movesift.load(directory / "scan/input"))
    result.save(directory / "out", movesift.Outputs(clouds=True))
    return directory


@pytest.fixture
def workspace(workspace_template, tmp_path, monkeypatch):
    """The working directory: clouds in scan/input, and their result in out/."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(workspace_template, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def bodies_workspace(tmp_path, monkeypatch):
    """The working directory: RGB-D video in scan/input, and its result in out/."""
    monkeypatch.chdir(tmp_path)
    extract_golden_files("0.4.0-bodies", tmp_path)
    movesift.load_result("result").save("out")
    return tmp_path


def assert_refused_without_change(run_command, arguments, message):
    expected = read_tree(Path())
    assert message in run_command(*arguments.split(), "--overwrite", expected_status=2).stderr
    assert read_tree(Path()) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scan/input -o scan", "this run reads it"),
        ("out/static -o out", "this run reads it"),
        ("out/moving/*.ply -o out", "this run reads it"),
        ("scan/input -o out --poses out/trajectories/camera.txt", "this run reads it"),
        ("scan/input -o out --online --background out/static", "this run reads it"),
        ("scan/input -o scan/input", "this is the input"),
        ("scan/input -o scan/input/scans", "would read it as input"),
        ("scan/input -o scan/input/Depth/first", "would read it as input"),
        ("scan/input -o scan/input/result.ply", "would read it as input"),
        ("scan/input/*.ply -o scan/input", "would read it as input"),
        ("scan/input/**/*.ply -o scan/input/result", "would read it as input"),
    ],
)
def test_segment_refuses_to_replace_or_extend_its_input(run_command, workspace, arguments, message):
    assert_refused_without_change(run_command, f"segment {arguments}", message)


@pytest.mark.parametrize(
    "option",
    [
        "--seed out/masks/0.000000.png",
        "--exclude out/masks",
        "--models out",
        "--poses out/trajectories/camera.txt",
    ],
)
def test_bodies_refuses_to_replace_a_file_that_an_option_names(run_command, bodies_workspace, option):
    assert_refused_without_change(run_command, f"bodies scan/input -o out {option}", "this run reads it")


def test_a_result_may_lie_inside_its_input_directory(run_command, workspace):
    for _ in range(2):
        run_command("segment", "scan/input", "-o", "scan/input/result", "--overwrite")
    assert len(movesift.load("scan/input")) == len(movesift.load_result("scan/input/result").labels) == 4


def test_a_loaded_result_is_not_saved_over_its_input(workspace):
    with pytest.raises(MovesiftError, match="this run reads it"):
        movesift.load_result("out").save("scan", overwrite=True)


def test_single_files_replace_only_their_own_kind(bodies_workspace):
    live, models = movesift.LiveSegmenter(), movesift.load_models("out")
    live.push(movesift.load("scan/input")[0])
    Path("models/body_3.npz").write_text("user data")
    expected = read_tree(Path())
    with pytest.raises(MovesiftError, match="never replaced"):
        live.save("expected.npz", overwrite=True)
    with pytest.raises(MovesiftError, match="never replaced"):
        movesift.save_models("models", {2: models[3], 3: models[2]}, overwrite=True)
    with pytest.raises(MovesiftError, match="part of a result"):
        movesift.save_models("out/models", models, overwrite=True)
    assert read_tree(Path()) == expected


def test_a_checkpoint_directory_keeps_user_files(workspace):
    Path("scratch").mkdir()
    expected = {"lock": b"user data", "first.stage": b"user data"}
    for name, content in expected.items():
        Path("scratch", name).write_bytes(content)
    with movesift.resumable("scratch") as checkpoint:
        movesift.segment(movesift.load("scan/input"), shelf=checkpoint)
    assert read_tree(Path("scratch")) == expected


def save_repeatedly(source, target, save_count):
    result = movesift.load_result(source)
    for _ in range(save_count):
        result.save(target, overwrite=True)


def poll_result(target, stop_file):
    """Return the number of frames and of labels in each complete read."""
    sizes = set()
    while not stop_file.exists():
        result = movesift.load_result(target)
        try:
            sizes.add((len(result.labels), sum(map(len, result.labels))))
        except ResultReplacedError:
            continue
    return sizes


def test_two_writers_and_a_polling_reader_in_processes(workspace):
    movesift.segment(movesift.simulate("circle", frames=3, points=500).recording).save("other")
    sources = [workspace / "out", workspace / "other"]
    expected = {
        (len(labels), sum(map(len, labels)))
        for labels in (movesift.load_result(path).labels for path in sources)
    }
    movesift.load_result("out").save(target := workspace / "target")
    with ProcessPoolExecutor(3, FORK_SERVER) as processes:
        reader = processes.submit(poll_result, target, workspace / "stop")
        try:
            for writer in [processes.submit(save_repeatedly, source, target, 60) for source in sources]:
                writer.result()
        finally:
            (workspace / "stop").touch()
        assert set() < reader.result() <= expected
    files = read_tree(target) | {"run.json": b""}
    assert files in [read_tree(source) | {"run.json": b""} for source in sources]


@pytest.mark.parametrize("pattern", ["2024-05-01T12:00:0{}", os.fsdecode(b"stra\xdfe_{}"), "a\\b %s*{}"])
def test_any_frame_name_survives_saving_and_packing(tmp_path, pattern):
    (tmp_path / "input").mkdir()
    for index, frame in enumerate(movesift.simulate("circle", frames=3, points=500).recording):
        np.save(tmp_path / "input" / f"{pattern.format(index)}.npy", frame.points)
    movesift.segment(movesift.load(tmp_path / "input")).save(tmp_path / "out")
    movesift.pack(tmp_path / "out", tmp_path / "a.pack")
    for _ in range(2):
        movesift.unpack(tmp_path / "a.pack", tmp_path / "frames", overwrite=True)
    assert list(movesift.load(tmp_path / "frames").names) == [pattern.format(index) for index in range(3)]


def test_names_that_windows_forbids_are_escaped_there():
    assert escape_file_name("12:00 ..\\a", "nt") == "12%3A00 ..%5Ca"


def kill_process(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def pack_until_killed():
    movesift.pack("out", "killed.pack", progress=kill_process)


def save_until_killed():
    movesift.load_result("out").save("out", movesift.Outputs(), overwrite=True, progress=kill_process)


@pytest.mark.parametrize(
    ("killed_command", "next_command"),
    [
        (pack_until_killed, "pack out other.pack"),
        (save_until_killed, "segment scan/input -o out --overwrite"),
    ],
)
def test_the_next_command_removes_the_temporary_files_of_a_killed_one(
    run_command, workspace, killed_command, next_command
):
    (process := FORK_SERVER.Process(target=killed_command)).start()
    process.join()
    assert list(workspace.rglob(".movesift-writing-*"))
    run_command(*next_command.split())
    assert list(workspace.rglob(".*")) == []


@pytest.mark.parametrize("fixture", ["workspace", "bodies_workspace"])
def test_every_truncated_or_missing_file_is_an_error(request, fixture):
    directory = request.getfixturevalue(fixture) / "out"
    for name, content in read_tree(directory).items():
        (directory / name).write_bytes(content[: len(content) // 8 * 4])
        if content:
            with pytest.raises(MovesiftError, match=f"{name}: damaged"):
                movesift.load_result(directory)
        (directory / name).unlink()
        with pytest.raises(MovesiftError, match=f"{name}: missing|no run.json"):
            movesift.load_result(directory)
        (directory / name).write_bytes(content)


def test_damage_after_loading_is_an_error_and_overwrite_repairs_it(run_command, workspace):
    result, path = movesift.load_result("out"), Path("out/labels/000001.label")
    path.write_bytes(bytes(path.stat().st_size))
    for read_result in (lambda: result.labels[1], lambda: result.save("copy")):
        with pytest.raises(MovesiftError, match="checksum"):
            read_result()
    assert "checksum" in run_command("evaluate", "out", "scan/truth", expected_status=2).stderr
    run_command("segment", "scan/input", "-o", "out", "--overwrite")
    assert movesift.load_result("out").labels[1].all()


@pytest.mark.parametrize("path", ["out", "out/models"])
def test_a_missing_model_of_a_result_is_an_error(bodies_workspace, path):
    Path("out/models/body_3.npz").unlink()
    with pytest.raises(MovesiftError, match=r"body_3\.npz: missing"):
        movesift.load_models(path)


def run_with_limit(limit, size, arguments):
    program = (
        "import resource, sys; from movesift.cli.app import main; "
        f"resource.setrlimit(resource.{limit}, ({size}, {size})); main(sys.argv[1:])"
    )
    return subprocess.run([sys.executable, "-c", program, *arguments.split()], capture_output=True, text=True)


@pytest.mark.parametrize(
    "arguments",
    [
        "segment scan/input -o full/out --map-format laz",
        "segment scan/input -o full/out --map-format pcd",
        "simulate street --frames 2 -o full/out",
        "pack out full/a.pack",
        "unpack a.pack full/out",
    ],
)
def test_a_full_disk_gives_one_message(run_command, workspace, arguments):
    run_command("pack", "out", "a.pack")
    Path("warm").mkdir()
    run_command(*arguments.replace("full/", "warm/").split())  # Compiles the kernels
    Path("full").mkdir()
    process = run_with_limit("RLIMIT_FSIZE", 1000, arguments)
    assert process.returncode == 2
    assert "the disk is full" in process.stderr.splitlines()[-1]
    assert "Error" not in process.stderr
    assert read_tree(Path("full")) == {}


def test_a_failed_unpack_keeps_its_staging_directory_until_its_tasks_end(workspace, monkeypatch):
    second_started, directory_checks = threading.Event(), []

    def fail_first_frame(path, _):
        if path.stem == "000000":
            second_started.wait(timeout=5)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        second_started.set()
        time.sleep(0.2)
        directory_checks.append(path.parent.is_dir())

    movesift.pack("out", "a.pack")
    monkeypatch.setattr("movesift.runtime.executors.get_core_count", lambda: 2)
    monkeypatch.setattr("movesift.api.pack_decoding.write_ply", fail_first_frame)
    with pytest.raises(MovesiftError, match="the disk is full"):
        movesift.unpack("a.pack", "frames")
    assert set(directory_checks) == {True}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", [".bin", ".npy", ".npz", ".ply", ".pcd", ".las", ".laz"])
def test_each_cloud_writer_reports_a_full_disk_even_for_a_small_file(tmp_path, rng, suffix):
    source, points = tmp_path / f"source{suffix}", rng.normal(size=(8, 4)).astype("f4")
    writers = {".bin": points.tofile, ".npy": lambda path: np.save(path, points)}
    writers[".npz"] = lambda path: np.savez(path, points)
    writers[".las"] = lambda path: write_las(path, [name_columns(XYZ, points[:, :3])])
    writers.get(suffix, lambda path: write_points(path, [name_columns(XYZ, points[:, :3])]))(source)
    (tmp_path / f"target{suffix}").symlink_to("/dev/full")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        write_rows(tmp_path / "target", read_cloud(source), np.arange(8), {}, None)


def test_running_out_of_memory_gives_one_message(workspace):
    Path("large").mkdir()
    properties = "".join(f"property double {axis}\n" for axis in "xyz")
    for name in ("large/0.ply", "large/1.ply"):
        Path(name).write_text(
            f"ply\nformat binary_little_endian 1.0\nelement vertex 99000000\n{properties}end_header\n"
        )
        os.truncate(name, 2_400_000_000)
    process = run_with_limit("RLIMIT_AS", 2_000_000_000, "segment large -o result")
    shutil.rmtree("large")
    assert process.returncode == 2
    assert process.stderr.startswith("movesift: out of memory")
    assert len(process.stderr.splitlines()) == 1


def segment_with_spilling(path):
    spill.MEMORY_BYTES = 0
    return movesift.segment(movesift.load(path))


def test_results_can_be_returned_from_a_worker(bodies_workspace):
    recording, seed = movesift.load("scan/input"), movesift.load_result("out").masks[0]
    with ProcessPoolExecutor(1, FORK_SERVER) as worker:
        motion = worker.submit(movesift.find_bodies, recording, seed=seed).result()
        saved = worker.submit(movesift.load_result, bodies_workspace / "out").result()
        result = worker.submit(segment_with_spilling, bodies_workspace / "scan/input").result()
    np.testing.assert_array_equal(list(motion.masks), list(movesift.find_bodies(recording, seed=seed).masks))
    np.testing.assert_array_equal(saved.masks[0], seed)
    np.testing.assert_array_equal(list(result.masks), list(movesift.segment(recording).masks))
    result.save("segmentation")
    assert len(motion.static_map()) == len(pickle.loads(pickle.dumps(motion)).static_map())
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(movesift.load_result("segmentation"))).masks[1], result.masks[1]
    )
