"""fpq's kernels as PyTorch's operators. It is imported only once PyTorch is in use.

This is not in `fpq.torch`, since importing that changes the kernels' threads.
"""
