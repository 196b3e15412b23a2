"""Truncated backpropagation through time, with growth and remedies for forgetting."""
