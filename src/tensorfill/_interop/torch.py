"""Named by pickles of a torch Batch in format version 1."""


class TorchDestination:
    pass
