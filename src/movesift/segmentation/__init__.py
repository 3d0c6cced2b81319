"""Moving or static, for every point. `pipeline.segment_scans` reads as the steps of the method."""
