"""Arrays that are backed by a file: .npy files written atomically, and lazy mappings."""
