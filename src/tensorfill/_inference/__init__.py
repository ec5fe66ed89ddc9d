"""Running a function over samples in batches, with the results in input order."""
