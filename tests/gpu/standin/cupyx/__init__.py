"""The stand-in for CuPy's extensions."""
