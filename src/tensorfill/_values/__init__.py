"""The value rules: formats, parsing, rounding and the choice of a dtype."""
