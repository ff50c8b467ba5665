"""Random quantized matmuls, run on every path."""
