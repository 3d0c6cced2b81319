"""The commands. The docstring of each is its `--help`.

Heavy modules are imported inside functions, so that `--help` loads neither Numba nor SciPy, and so that a job
imports them while its first frames are being prefetched.
"""
