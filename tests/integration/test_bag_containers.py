"""The containers of bags: compression, unusual paths, and interrupted recordings."""

import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType, Writer

from movesift import load
from tests.support.bags import create_bag


def write_bag(path, compression=None, count=6, first_index=0):
    with create_bag(path, compression) as writer:
        writer.write_scans(count, point_count=1000, first_index=first_index)
    return path


def rewrite_mcap(directory, count=20, **options):
    (source,) = write_bag(directory / "mcap", count=count).glob("*.mcap")
    with source.open("rb") as file, (directory / "copy.mcap").open("wb") as copy:
        writer = Writer(copy, **options)
        writer.start("ros2")
        schema_id = writer.register_schema("sensor_msgs/msg/PointCloud2", "ros2msg", b"")
        channel_id = writer.register_channel("/points", "cdr", schema_id)
        for _, _, message in make_reader(file).iter_messages():
            writer.add_message(channel_id, message.log_time, message.data, message.log_time)
        writer.finish()
    return directory / "copy.mcap"


def assert_frames(path, expected_count, expected_note=None):
    """Also assert that reading changes nothing beside `path`."""

    def read_files():
        return {file: file.read_bytes() for file in path.parent.rglob("*") if file.is_file()}

    files = read_files()
    recording = load(path)
    for variant in (recording, pickle.loads(pickle.dumps(recording))):
        assert [np.unique(frame.points).tolist() for frame in variant] == [
            [k + 1] for k in range(expected_count)
        ]
    assert [expected_note in note for note in recording.notes] == ([True] if expected_note else [])
    del recording, variant
    assert read_files() == files


def remove_index(content):
    """Return a ROS 1 bag as it is before the recorder closes it."""
    offset = content.index(b"index_pos=") + 10
    end = int.from_bytes(content[offset : offset + 8], "little")
    return content[:offset] + bytes(8) + content[offset + 8 : end]


@pytest.mark.parametrize(
    ("name", "compression"),
    [
        *(("a.bag", compression) for compression in ("BZ2", "LZ4")),
        *((name, compression) for name in ("sqlite", "mcap") for compression in ("FILE", "MESSAGE")),
        ("mcap", "STORAGE"),
    ],
)
def test_compressed_bags(tmp_path, name, compression):
    path = write_bag(tmp_path / name, compression)
    assert_frames(path, 6)
    if path.is_dir():
        (path / "metadata.yaml").unlink()
        assert_frames(path, 6)


@pytest.mark.parametrize("name", ["run #2", "50%25", "why?"])
def test_uri_characters_in_the_path(tmp_path, name):
    assert_frames(write_bag(tmp_path / "bag").rename(tmp_path / name), 6)


def test_write_ahead_log_is_included(tmp_path):
    (first,), (second,) = (write_bag(tmp_path / f"{k}", first_index=6 * k).glob("*.db3") for k in range(2))
    (tmp_path / "crash").mkdir()
    with closing(sqlite3.connect(first)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("ATTACH ? AS second", (str(second),))
        database.execute("INSERT INTO messages SELECT id + 6, topic_id, timestamp, data FROM second.messages")
        database.commit()
        for file in first.parent.glob("*.db3*"):
            shutil.copy(file, tmp_path / "crash")
    assert_frames(tmp_path / "crash", 12, "committed to 0.db3-wal are included")


def test_truncated_database(tmp_path):
    (path,) = write_bag(tmp_path / "bag").glob("*.db3")
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(np.float32(5).tobytes() * 3) - 100])
    assert_frames(path, 4, "are lost")


def test_missing_part_is_reported(tmp_path):
    metadata = write_bag(tmp_path / "bag") / "metadata.yaml"
    metadata.write_text(
        metadata.read_text().replace("relative_file_paths:", "relative_file_paths:\n  - lost.db3")
    )
    assert_frames(metadata.parent, 6, "lost.db3 is missing")


@pytest.mark.parametrize("compression", [None, "LZ4", "BZ2"])
def test_active_part_of_a_split_bag(tmp_path, compression):
    write_bag(tmp_path / "run_0.bag", compression)
    last = write_bag(tmp_path / "run_1.bag", compression, first_index=6).rename(tmp_path / "run_1.bag.active")
    last.write_bytes(remove_index(last.read_bytes()))
    assert_frames(tmp_path, 12, "every record is complete")
    last.write_bytes(b"")
    assert_frames(tmp_path, 6, "The last part of the recording is ignored")


@pytest.mark.parametrize("is_chunk_open", [False, True])
def test_bag_truncated_within_a_chunk(tmp_path, is_chunk_open):
    path = write_bag(tmp_path / "a.bag")
    content = path.read_bytes()
    if is_chunk_open:
        offset = content.index(b"size=") + 5
        content = remove_index(content[:offset] + bytes(8) + content[offset + 8 :])
    path.write_bytes(content[: content.rindex(np.float32(5).tobytes() * 3)])
    assert_frames(path, 4, "bytes are no complete record")


@pytest.mark.parametrize(
    "options",
    [
        {"use_chunking": False},
        {"compression": CompressionType.NONE},
        {"compression": CompressionType.NONE, "chunk_size": 40_000, "index_types": IndexType.NONE},
    ],
)
def test_truncated_mcap(tmp_path, options):
    path = rewrite_mcap(tmp_path, **options)
    assert_frames(path, 20)
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(np.float32(15).tobytes() * 3)])
    assert_frames(path, 14, "Complete messages recovered: 14, over 1.30 s")


def test_truncated_compressed_chunk_gives_its_complete_blocks(tmp_path):
    path = rewrite_mcap(tmp_path, 60, compression=CompressionType.LZ4)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frame_count = len(load(path))
    assert 20 < frame_count < 40  # About half of the file's only chunk
    assert_frames(path, frame_count, "compressed chunk")


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="Needs Linux's I/O counters")
def test_unchunked_mcap_is_read_in_linear_time(tmp_path):
    def count_read_bytes():
        return int(Path("/proc/self/io").read_text().split()[1])

    path = rewrite_mcap(tmp_path, 100, use_chunking=False)
    load(path)[0]  # Imports read files too.
    start_count = count_read_bytes()
    assert len(list(load(path))) == 100
    assert count_read_bytes() - start_count < 1.5 * path.stat().st_size
