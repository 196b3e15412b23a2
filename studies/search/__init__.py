"""Finds each condition's settings, on seeds that the comparison never uses."""
