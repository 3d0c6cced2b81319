"""Point cloud files, with one module per format."""
