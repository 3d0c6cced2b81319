"""Synthetic scenes and ray-casting sensor models, which produce recordings with exact ground truth."""
