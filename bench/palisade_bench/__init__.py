"""Benchmarks of Palisade against what an administrator would do without it."""
