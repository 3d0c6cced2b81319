"""Point clouds as delimited text."""

import numpy as np
import pytest

from movesift import MovesiftError, load
from movesift.io.clouds.formats import read_cloud
from movesift.io.clouds.writing import write_rows


@pytest.mark.parametrize(
    "text",
    [
        "//X,Y,Z,Scalar field\n2\n1.5,2,3,9\n4,5,6,9\n",
        ",x,y,z\n0,1.5,2,3\n1,4,5,6\n",
        '"Points:0","Points:1","Points:2"\n1.5,2,3\n4,5,6\n',
        "id;Easting;Northing;Elevation;code\n1;1,5;2;3;kerb\n2;4;5;6;\n",
    ],
)
def test_coordinate_columns_are_identified_by_header(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert load(tmp_path / "a.csv")[0].points.tolist() == [[1.5, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lat,lon,h\n48.1,11.5,500\n", "latitude"),
        ("n,a,b,c\n1,0,0,1\n2,0,0,1\n3,0,0,1\n", "Name three"),
        ("x,y,z\n1,2,3\n1,oops,3\n", "line 3"),
    ],
)
def test_ambiguous_text_is_rejected(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(MovesiftError, match=message):
        load(tmp_path / "a.csv")


@pytest.mark.parametrize("prefix", ["", "x,y,z\r\n", "\ufeffScan 1\r\nx,y,z\r\n", "2000\r\n"])
@pytest.mark.parametrize("irregular_line", ["", "\r\n", "# pause\r\n"])
def test_large_file_keeps_each_point_with_its_line(tmp_path, prefix, irregular_line):
    lines = [f"{index},0.5,1.25\r\n" for index in range(0, 4000, 2)]
    lines.insert(1000, irregular_line)
    (tmp_path / "a.csv").write_bytes((prefix + "".join(lines)).encode())
    cloud = read_cloud(tmp_path / "a.csv")
    assert cloud.points[:, 0].tolist() == list(range(0, 4000, 2))
    assert cloud.fields.dtype.names[:3] == ("x", "y", "z")
    write_rows(tmp_path / "b", cloud, np.array([0, 1999]), {"track": np.array([7, 8])}, None)
    assert (tmp_path / "b.csv").read_text().split()[-2:] == ["0,0.5,1.25,7", "3998,0.5,1.25,8"]
