"""Joins tasks, models and the engine: the learning rule, the epoch loop and evaluation."""
