"""Times fpq's matmuls beside ggml's."""
