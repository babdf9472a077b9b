"""Finding and reading configs and work directories."""
