"""Geometry that is independent of the methods: poses, cameras, voxels, range images and the ground."""
