"""A run that follows its progress: the frozen start, reused batches, --minutes and --patience."""
