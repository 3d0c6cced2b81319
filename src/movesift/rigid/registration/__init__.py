"""The M step: direct RGB-D alignment of a template with a frame."""
