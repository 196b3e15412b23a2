"""Reads a user's table of data as a `Dataset`."""
