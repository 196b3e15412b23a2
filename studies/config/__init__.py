"""Reads a study file, checks it, and resolves its conditions."""
