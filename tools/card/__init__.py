"""Checks, times and tunes fpq on a card, in under ten minutes."""
