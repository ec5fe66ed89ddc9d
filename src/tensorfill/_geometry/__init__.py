"""Shapes, regions, placements and texture layouts: where elements lie, whatever they hold."""
