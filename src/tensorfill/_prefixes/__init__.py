"""Batches that store the leading tokens which items share only once."""
