"""Training on rows of data, which stops early by the validation rows."""
