"""Packs the GPU's tests and benchmark for a machine with a card."""
