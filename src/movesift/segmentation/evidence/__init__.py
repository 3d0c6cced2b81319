"""Stage 1: per-frame evidence of motion from reference frames, pooled over clusters."""
