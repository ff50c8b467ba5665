"""Random attentions, run on every target."""
