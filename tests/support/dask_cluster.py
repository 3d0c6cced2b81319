"""A Dask cluster on the loopback interface."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def start_dask_cluster(worker_count: int) -> Iterator[tuple[str, list[subprocess.Popen]]]:
    """Start a scheduler and single-threaded workers as the docs say. Yield its address and the workers."""
    from distributed import Client

    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        port = port_socket.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    dask = [sys.executable, "-m", "dask"]
    loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler_command = [*dask, "scheduler", "--port", str(port), *loopback_options]
    worker_command = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", *loopback_options]
    with ExitStack() as cleanup:
        processes = [
            cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            for command in [scheduler_command, *[worker_command] * worker_count]
        ]
        for process in processes:
            cleanup.callback(process.kill)
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(worker_count, timeout=60)
        yield address, processes[1:]
