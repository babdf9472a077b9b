"""The validation split that mmmeta makes of data that has none."""
