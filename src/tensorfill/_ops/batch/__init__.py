"""Batches. Each call reads its items, plans a placement, and has one back end write it."""
