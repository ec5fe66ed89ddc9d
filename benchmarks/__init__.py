"""Benchmark rows that need a clone, because they train, download a model or start a browser."""
