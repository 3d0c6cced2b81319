"""Preprocessing: the sensor profile of a recording, and its deskewed, downsampled scans."""
