"""Tests of what was learnt: suites for frozen weights, withholding, and relearning."""
