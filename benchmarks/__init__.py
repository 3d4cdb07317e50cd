"""Benchmarks, which run from a clone of the repository. The tests import some of their helpers."""
