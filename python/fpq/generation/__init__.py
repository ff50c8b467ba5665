"""Continues texts with a language model. With a warm cache it imports no PyTorch."""
