"""Runs a one-learner function for a whole population. It knows no task and no model."""
