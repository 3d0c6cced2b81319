"""The pinhole camera model: x is right, y is down and z is forward. Integer coordinates are pixel centres."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from movesift.runtime.arrays import AnyArray, DepthImage, FloatArray, Points, Pose
from movesift.runtime.errors import MovesiftError

# Limits on plausible intrinsics, as ratios
_MIN_PRINCIPAL_POINT_MARGIN = 0.05  # Of the image size. Nearer the border, it is for another resolution.
_MAX_CENTRED_OFFSET = 0.06  # Of the image width, for a principal point that counts as centred
_MAX_SQUARE_PIXEL_ERROR = 0.02  # Focal lengths that differ less count as equal...
_MIN_NON_SQUARE_PIXEL_ERROR = 0.1  # ...and those that differ more are suspect.


class Intrinsics(NamedTuple):
    """Focal lengths and the principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    def downscale(self, factor: float) -> Intrinsics:
        """Return the intrinsics of an image in which each pixel covers `factor` by `factor` of these."""
        return Intrinsics(
            self.fx / factor, self.fy / factor, (self.cx + 0.5) / factor - 0.5, (self.cy + 0.5) / factor - 0.5
        )

    def to_matrix(self) -> FloatArray:
        """Return the (3, 3) camera matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def require_image_size(self, size: tuple[int, ...], source: object) -> None:
        """Raise `MovesiftError`, naming `source`, if these are implausible for a (width, height) image."""
        width, height = size[:2]
        margin = _MIN_PRINCIPAL_POINT_MARGIN
        if not (margin < self.cx / width < 1 - margin and margin < self.cy / height < 1 - margin):
            raise MovesiftError(
                f"{source}: the principal point ({self.cx:g}, {self.cy:g}) does not fit images of "
                f"{width}x{height}. Give the intrinsics for that resolution."
            )
        is_plausible_if_swapped = (
            abs(self.cx / self.fx - 1) < _MAX_SQUARE_PIXEL_ERROR
            and abs(self.fy / width - 0.5) < _MAX_CENTRED_OFFSET
        )
        is_implausible = (
            abs(self.fy / self.fx - 1) > _MIN_NON_SQUARE_PIXEL_ERROR
            and abs(self.cx / width - 0.5) > _MAX_CENTRED_OFFSET
        )
        if is_plausible_if_swapped and is_implausible:
            values = ",".join(f"{value:g}" for value in self)
            raise MovesiftError(
                f"{source}: the intrinsics {values} appear to be in the order fx,cx,fy,cy. Give fx,fy,cx,cy."
            )

    def backproject_pixels(self, rows: AnyArray, columns: AnyArray, depth: FloatArray) -> Points:
        """Return (..., 3) float32 points in the camera frame. The three arguments broadcast together."""
        x = ((columns - self.cx) / self.fx).astype(np.float32)
        y = ((rows - self.cy) / self.fy).astype(np.float32)
        return np.stack([x * depth, y * depth, depth], axis=-1, dtype=np.float32)

    def backproject_image(self, depth: DepthImage) -> Points:
        """Return the (H, W, 3) float32 points of a depth image, in metres in the camera frame."""
        return self.backproject_pixels(np.arange(depth.shape[0])[:, None], np.arange(depth.shape[1]), depth)

    def project_points(self, points: Points) -> tuple[FloatArray, FloatArray]:
        """Return the (N,) rows and columns of camera-frame points. One behind the camera gets row -1e6."""
        x, y, z = points.T
        inverse_depth = 1 / np.maximum(z, 1e-6)
        rows = np.where(z > 0, y * inverse_depth * self.fy + self.cy, -1e6)
        return rows, x * inverse_depth * self.fx + self.cx


class ColourCamera(NamedTuple):
    """The calibration of a colour camera, relative to the depth camera."""

    intrinsics: Intrinsics
    colour_from_depth: Pose


def parse_intrinsics(values: ArrayLike, source: object = "intrinsics") -> Intrinsics:
    """Parse fx, fy, cx and cy, or a camera matrix. `source` names the values in an error."""
    numbers = np.asarray(values, dtype=float).ravel()
    if len(numbers) in (12, 16) and not numbers[[3, 7, 11]].any():  # A 3x3 matrix, padded to 3x4 or 4x4
        numbers = numbers.reshape(-1, 4)[:3, :3].ravel()
    if len(numbers) == 9 and np.allclose(numbers[[3, 6, 7, 8]], [0, 0, 0, 1]):
        numbers = numbers[[0, 4, 2, 5]]
    if len(numbers) != 4 or not np.isfinite(numbers).all() or numbers[:2].min() <= 1:
        raise MovesiftError(
            f"{source}: expected fx,fy,cx,cy in pixels, or the matrix 'fx 0 cx / 0 fy cy / 0 0 1'."
        )
    return Intrinsics(*numbers.tolist())
