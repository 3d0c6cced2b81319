"""Stage 2: tracks through the clusters of all frames, and the labels that they propagate."""
