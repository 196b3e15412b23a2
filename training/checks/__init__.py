"""Checks of a model or an optimiser that are made before any training."""
