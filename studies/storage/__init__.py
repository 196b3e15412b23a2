"""Writes, extends and repairs run folders."""
