"""Searches for a string on which a frozen learner disagrees with its task. It proves nothing."""
