"""Find what moves in 3D recordings.

recording = movesift.load("drive/")
result = movesift.segment(recording)
result.moving[0]  # A bool for each point of the first frame
"""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, so that the command starts without Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
