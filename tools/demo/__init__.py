"""Quantizes a model, runs it, and prints size, error and speed beside f32."""
