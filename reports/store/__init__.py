"""Reads run folders. It imports neither torch nor Ray."""
