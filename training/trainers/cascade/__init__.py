"""Cascade-correlation: full-batch phases that train the outputs, and then a pool of candidates."""
