"""Times fpq's matmuls beside its peers'."""
