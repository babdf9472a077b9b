"""Our own necks."""
