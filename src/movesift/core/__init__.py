"""The input model: frames and recordings."""
