"""The collators for transformers."""
