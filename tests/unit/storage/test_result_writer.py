"""Replacing a result directory: which files change, and what an interruption leaves."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from movesift import MovesiftError
from movesift.storage.locking import create_temporary_directory
from movesift.storage.output_guard import Inputs
from movesift.storage.result_reader import ResultReader
from movesift.storage.result_writer import open_result_writer
from movesift.storage.schemas import SimulateRun
from tests.support.files import read_tree


def write_result(directory, text, overwrite=False, input_files=()):
    with open_result_writer(directory, Inputs(files=input_files), overwrite=overwrite) as writer:
        for name in ("labels/a", f"labels/{text}", f"{text}/deep/file", f"{text}.csv", "map"):
            (path := writer.staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        writer.commit(SimulateRun())


def test_overwrite_replaces_only_the_files_of_the_earlier_result(tmp_path):
    write_result(tmp_path, "old")
    user_files = {"edits.json", "labels/corrected", "labels/more/a"}
    for name in user_files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("user data")
    with pytest.raises(MovesiftError, match="--overwrite"):
        write_result(tmp_path, "new")
    write_result(tmp_path, "new", overwrite=True)
    files = read_tree(tmp_path)
    assert {name for name in files if files[name] == b"user data"} == user_files
    assert files.keys() - user_files == {
        "labels/a",
        "labels/new",
        "new/deep/file",
        "new.csv",
        "map",
        "run.json",
    }
    assert not (tmp_path / "old").exists()


@pytest.mark.parametrize("name", ["map", "run.json", "labels/truth", "new"])
def test_a_first_result_is_not_written_over_or_among_other_files(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("[1]")
    with pytest.raises(MovesiftError, match="never replaced"):
        write_result(tmp_path, "new", overwrite=True)
    assert read_tree(tmp_path) == {name: b"[1]"}


@pytest.mark.parametrize("name", ["labels/new", "new.csv"])
def test_a_user_file_with_the_name_of_a_new_file_is_not_replaced(tmp_path, name):
    write_result(tmp_path, "old")
    (tmp_path / name).write_text("user data")
    expected = read_tree(tmp_path)
    with pytest.raises(MovesiftError, match=f"{name}: .*never replaced"):
        write_result(tmp_path, "new", overwrite=True)
    assert read_tree(tmp_path) == expected


@pytest.mark.parametrize("name", ["labels", "map"])
def test_symbolic_links_are_neither_followed_nor_replaced(tmp_path, name):
    write_result(tmp_path / "output", "old")
    (tmp_path / "output" / name).rename(tmp_path / name)
    (tmp_path / "output" / name).symlink_to(tmp_path / name)
    expected = read_tree(tmp_path)
    with pytest.raises(MovesiftError, match="never replaced"):
        write_result(tmp_path / "output", "new", overwrite=True)
    assert read_tree(tmp_path) == expected


def test_an_input_is_recognised_through_a_link(tmp_path):
    write_result(tmp_path / "output", "old")
    (tmp_path / "link").symlink_to(tmp_path / "output" / "old.csv")
    with pytest.raises(MovesiftError, match="link: this run reads it"):
        write_result(tmp_path / "output", "new", overwrite=True, input_files=[tmp_path / "link"])


def test_a_manifest_cannot_name_a_file_outside_its_result(tmp_path):
    write_result(tmp_path / "output", "old")
    (tmp_path / "outside").write_text("user data")
    run = json.loads((path := tmp_path / "output" / "run.json").read_text())
    run["manifest"]["../outside"] = [9, 0]
    path.write_text(json.dumps(run))
    with pytest.raises(MovesiftError, match="outside the result"):
        write_result(tmp_path / "output", "new", overwrite=True)
    assert (tmp_path / "outside").exists()


def test_an_interruption_at_any_step_leaves_one_whole_result(tmp_path, monkeypatch):
    for text in ("old", "new", "next"):
        write_result(tmp_path / text, text)
    expected = {text: read_tree(tmp_path / text) for text in ("old", "new", "next")}
    outcomes = set()
    for failing_step in count():
        directory, steps = shutil.copytree(tmp_path / "old", tmp_path / str(failing_step)), count()

        def wrap_operation(operation, steps=steps, failing_step=failing_step):
            def run_or_interrupt(target, *arguments, **options):
                if "lock" not in target.name and next(steps) == failing_step:
                    raise KeyboardInterrupt
                return operation(target, *arguments, **options)

            return run_or_interrupt

        with monkeypatch.context() as patch:
            for name in ("write_text", "rename", "replace", "unlink", "rmdir"):
                patch.setattr(Path, name, wrap_operation(getattr(Path, name)))
            try:
                write_result(directory, "new", overwrite=True)
                break
            except KeyboardInterrupt:
                pass
        interrupted = read_tree(directory)
        visible = {name: content for name, content in interrupted.items() if not name.startswith(".")}
        assert "run.json" not in visible or visible in expected.values()
        reader = ResultReader(directory)
        (text,) = {reader.read_file(path, Path.read_text) for path in reader.paths}
        assert {*reader.paths, "run.json"} == expected[text].keys()
        assert read_tree(directory) == interrupted
        outcomes.add(text)
        write_result(directory, "next", overwrite=True)
        assert read_tree(directory) == expected["next"]
    assert outcomes == {"old", "new"}


def test_only_abandoned_temporary_directories_are_removed(tmp_path):
    (tmp_path / ".movesift-writing-abandoned").mkdir()
    with create_temporary_directory(tmp_path) as first, create_temporary_directory(tmp_path) as second:
        assert {path for path in tmp_path.iterdir() if path.is_dir()} == {first, second}
    assert list(tmp_path.iterdir()) == []
