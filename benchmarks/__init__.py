"""Benchmarks, one module a question. Run each with `python -m benchmarks.<name>`."""
