"""Segmentation and tracking of rigid bodies in RGB-D video. See docs/bodies.md.

Start at `SequentialEm.process_frame` in sequential_em.py for one frame, and at `track_video` in
video_tracking.py for a recording. The layers are: this level > paper > tracks > labelling > registration.
"""
