"""Searches for wrong results with random programs. It uses test/support."""
