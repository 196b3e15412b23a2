"""Reads study files, runs their conditions in blocks of seeds, and stores the results."""
