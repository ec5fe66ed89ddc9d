"""The rules for dtypes, values, shapes and regions. No device and no framework is known here."""
