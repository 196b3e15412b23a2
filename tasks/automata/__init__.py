"""The built-in tasks that are state machines, one to a file."""
