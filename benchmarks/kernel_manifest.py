"""`python -m benchmarks.kernel_manifest`: list the kernels that the commands call on simulated scenes."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import run_in_subprocess
from movesift.cli.app import main as run_command
from movesift.runtime.kernel_cache import KernelCache
from movesift.runtime.kernel_signatures import encode_type
from movesift.runtime.precompilation import MANIFEST_PATH, ManifestEntry
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_tabletop_scene
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.outdoor_scenes import build_street_scene


def record_entries(job: str, directory: Path) -> list[ManifestEntry]:
    """Run `job` on `directory`/input, and return the signatures that it requests from the kernel cache."""
    with patch.object(
        KernelCache, "load_overload", autospec=True, side_effect=KernelCache.load_overload
    ) as load:
        run_command([job, str(directory / "input"), "-o", str(directory / "output"), "--overwrite"])
    return [
        ManifestEntry(job, cache._py_func.__module__, cache._py_func.__name__, [*map(encode_type, signature)])
        for cache, signature, _ in (call.args for call in load.call_args_list)
    ]


def generate_entries(directory: Path) -> Iterator[ManifestEntry]:
    SpinningLidar().record_scene(build_street_scene(), frames=40).save(directory / "segment")
    DepthCamera((320, 240)).record_scene(build_tabletop_scene(3, speed=1.5), frames=45).save(
        directory / "bodies"
    )
    for job in ("segment", "bodies"):
        # The first run fills the cache. Kernels that only other kernels call are then not requested.
        run_in_subprocess(record_entries, job, directory / job)
        yield from run_in_subprocess(record_entries, job, directory / job)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        lines = [json.dumps(entry, separators=(",", ":")) for entry in generate_entries(Path(directory))]
    MANIFEST_PATH.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
