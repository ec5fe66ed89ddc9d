"""Constant arrays that are larger than memory: lazy ones, and .npy files."""
