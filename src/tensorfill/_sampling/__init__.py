"""Choosing which samples share a batch, for each epoch and rank. No tensor is touched."""
