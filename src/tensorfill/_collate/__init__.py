"""Collating. Samples become columns, each column is read by its rule, and then all are written."""
