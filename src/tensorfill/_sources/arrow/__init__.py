"""Arrow data, which tensorfill reads and never writes."""
