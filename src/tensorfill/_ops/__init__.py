"""The operations: check the arguments, get a value and a region, and call a kernel."""
