"""A recipe fitted to this machine. What is chosen here is chosen at each start, and never saved."""
