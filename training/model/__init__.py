"""A torch module as one row of a population: its tensors, its slots, and how it is called."""
