"""Infrastructure for every layer: array types, errors, JIT compilation, executors and spilling to disk."""
