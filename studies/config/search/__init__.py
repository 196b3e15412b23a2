"""The `[search]` and `[tuned]` tables of a study file."""
