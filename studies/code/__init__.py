"""Loads users' code, and records exactly which code ran."""
