"""The state of rigid tracks, and the rules of their life cycle.

Only `TrackManager` writes to a track or a frame state. Every other module computes and returns values.
"""
