"""Measures of learners with frozen weights. Observers and trainers call these."""
