"""The primitives written once in a framework's own operators, for every framework that has them."""
