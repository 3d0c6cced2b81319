import numpy as np

from movesift.geometry.tiles import TileStore
from movesift.geometry.voxels import compute_voxel_keys


def test_tiles_keep_every_row_and_return_their_halo(rng):
    rows = rng.uniform(-12, 12, (3000, 3)).astype("f4")
    tiles = TileStore(10)
    tiles.add_rows(rows[:1000])
    tiles.add_rows(rows[1000:])
    distances = np.abs(rows).max(axis=1)
    centre_key = int(compute_voxel_keys(np.zeros((1, 3), "f4"), 1)[0])
    assert sum(len(tiles.get_rows(key)) for key in tiles) == 3000
    np.testing.assert_array_equal(tiles.get_rows(centre_key), rows[distances < 5])
    assert sum(map(len, tiles.get_halo(centre_key, 2))) == ((distances >= 5) & (distances < 7)).sum()
