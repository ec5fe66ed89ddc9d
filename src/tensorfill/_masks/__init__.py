"""Masks, positions and offsets, which all follow from where items lie."""
