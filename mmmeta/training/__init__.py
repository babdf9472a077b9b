"""A run: its loops, seeded batches, checkpoints, resuming and stopping."""
