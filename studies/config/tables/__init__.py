"""One module for each table of a study file."""
