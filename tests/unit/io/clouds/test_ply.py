"""PLY files."""

import numpy as np
import pytest
import trimesh

from movesift import MovesiftError
from movesift.core.fields import name_columns
from movesift.io.clouds.ply import read_ply, write_ply


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_ply_written_by_trimesh_is_read(tmp_path, encoding):
    sphere = trimesh.creation.icosphere(1)
    (tmp_path / "a.ply").write_bytes(trimesh.exchange.ply.export_ply(sphere, encoding, vertex_normal=True))
    points, normals, *_ = read_ply(tmp_path / "a.ply")
    np.testing.assert_allclose(points, sphere.vertices, atol=1e-6)
    np.testing.assert_allclose(normals, sphere.vertex_normals, atol=1e-6)


def test_big_endian_ply_with_mixed_fields(tmp_path):
    header = "ply\r\nformat binary_big_endian 1.0\r\nelement vertex 1\r\nproperty uchar red\r\n"
    header += "property double Z\r\nproperty float Y\r\nproperty short X\r\nend_header\r\n"
    (tmp_path / "a.ply").write_bytes(
        header.encode() + np.array([(7, 3.25, 2.5, -1)], "u1,>f8,>f4,>i2").tobytes()
    )
    assert read_ply(tmp_path / "a.ply").points.tolist() == [[-1, 2.5, 3.25]]


def test_written_ply_opens_in_trimesh(tmp_path):
    sphere = trimesh.creation.icosphere(1).apply_translation((5e5, 5e6, 0))
    write_ply(
        tmp_path / "a.ply",
        [name_columns("xyz", part) for part in np.array_split(sphere.vertices, 3)],
        lambda: [sphere.faces],
    )
    mesh = trimesh.load(tmp_path / "a.ply", process=False)
    np.testing.assert_array_equal(mesh.vertices, sphere.vertices)
    np.testing.assert_array_equal(mesh.faces, sphere.faces)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-5], "truncated"),
        (lambda data: data[:60], "truncated"),
        (lambda data: b"", "word 'ply'"),
        (lambda data: data.replace(b"vertex 9", b"vertex 99999999999999"), "truncated"),
        (lambda data: data.replace(b"float x", b"real x"), "damaged"),
        (lambda data: data.replace(b"float x", b"float u"), "no x, y and z"),
    ],
)
def test_damaged_ply_is_rejected(tmp_path, damage, message):
    write_ply(tmp_path / "a.ply", [name_columns("xyz", np.ones((9, 3), "f4"))])
    (tmp_path / "a.ply").write_bytes(damage((tmp_path / "a.ply").read_bytes()))
    with pytest.raises(MovesiftError, match=rf"a\.ply.*{message}"):
        read_ply(tmp_path / "a.ply")


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("lengths", [(4, 4, 4), (2, 0, 3)])
def test_list_properties_are_skipped(tmp_path, encoding, lengths):
    """PCL writes each padding field of a PCD file as a list named `_`."""
    padding = "property list uint uchar _\n"
    header = f"ply\nformat {encoding} 1.0\nelement face 1\n{padding}element vertex 3\n"
    header += f"property float x\nproperty float y\n{padding}property float z\n{padding}end_header\n"
    rows = [[("u4", 1), ("u1", 7)]]
    for index, length in enumerate(lengths):
        values = [("u4", length), *[("u1", 9)] * length]
        rows.append([("f4", index), ("f4", 5), *values, ("f4", 6), *values])
    if encoding == "ascii":
        body = "".join(" ".join(str(value) for _, value in row) + "\n" for row in rows).encode()
    else:
        order = ">" if "big" in encoding else "<"
        body = b"".join(np.array(value, order + code).tobytes() for row in rows for code, value in row)
    (tmp_path / "a.ply").write_bytes(header.encode() + body)
    assert read_ply(tmp_path / "a.ply").points.tolist() == [[0, 5, 6], [1, 5, 6], [2, 5, 6]]
