"""Functions that change a task, or compare two tasks."""
