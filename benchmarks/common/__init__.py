"""Loaders, peers and bookkeeping that the benchmarks share."""
