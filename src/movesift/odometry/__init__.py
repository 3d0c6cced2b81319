"""Estimation of the sensor's poses, for recordings that have none."""
