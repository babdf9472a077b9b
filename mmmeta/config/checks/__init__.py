"""Refusing the settings that would have no effect, fail late, or be unsafe."""
