"""The benchmark rows and the harness that times them."""
