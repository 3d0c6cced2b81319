"""`python -m benchmarks.picture FILE`: compose the README's picture from the reports of three simulations."""

import base64
import io
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from PIL import Image

import movesift
from movesift.core.point_filter import PointFilter

MAP_WIDTH_PX = 660
GAP_PX = 10
MASK_INDICES_BY_SCENE = {"tabletop": (2, 11), "hand": (4, 8)}  # Among the twelve masks of a report


def extract_report_images(result: movesift.Segmentation | movesift.BodyMotion) -> list[Image.Image]:
    """Return the images that are embedded in the result's HTML report, in order."""
    with tempfile.TemporaryDirectory() as directory:
        result.save(directory)
        html = Path(directory, "report.html").read_text("utf-8")
    payloads = re.findall(r"data:image/\w+;base64,([^\"']+)", html)
    return [Image.open(io.BytesIO(base64.b64decode(payload))).convert("RGB") for payload in payloads]


def resize_to_width(image: Image.Image, width_px: int) -> Image.Image:
    return image.resize((width_px, image.height * width_px // image.width), Image.Resampling.LANCZOS)


def main(output_path: str) -> None:
    street = movesift.simulate("street", beams=64, frames=40).recording
    segmentation = movesift.segment(replace(street, point_filter=PointFilter(max_range=24)))
    maps = [resize_to_width(image, MAP_WIDTH_PX) for image in extract_report_images(segmentation)[:2]]

    masks = []
    for scene, image_indices in MASK_INDICES_BY_SCENE.items():
        images = extract_report_images(movesift.find_bodies(movesift.simulate(scene).recording))
        masks += [resize_to_width(images[index], (MAP_WIDTH_PX - GAP_PX) // 2) for index in image_indices]

    masks_y = maps[0].height + GAP_PX
    canvas = Image.new("RGB", (2 * MAP_WIDTH_PX + GAP_PX, masks_y + masks[0].height), "white")
    for images, y in ((maps, 0), (masks, masks_y)):
        for column, image in enumerate(images):
            canvas.paste(image, (column * (image.width + GAP_PX), y))
    canvas.save(output_path, quality=85)


if __name__ == "__main__":
    main(sys.argv[1])
