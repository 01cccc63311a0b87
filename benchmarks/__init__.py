"""Benchmark protocols. Run one with `python -m benchmarks NAME`."""
