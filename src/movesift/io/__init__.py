"""Readers and writers: point clouds, depth video, ROS bags, poses and calibrations."""
