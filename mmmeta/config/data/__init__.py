"""Pointing a config at its data, and fitting it to that data."""
