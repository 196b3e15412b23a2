"""Schedules blocks of seeds, in this process or on Ray Tune."""
