"""Named by pickles of a NumPy Batch in format version 1."""


class Destination:
    pass
