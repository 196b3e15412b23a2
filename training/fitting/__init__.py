"""Training on rows of data: several heads, early stopping, and scores on each part of a split."""
