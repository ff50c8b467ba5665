"""Random valid functions of many ops, each with its results as NumPy computes them."""
