"""The two halves of `python -m benchmarks.scaled_matmul`."""
