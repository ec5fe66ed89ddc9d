"""The names that a Batch pickled by release 0.1 refers to. Loading it discards these objects."""
