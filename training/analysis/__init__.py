"""What frozen learners do, and what each of their slots is for."""
