"""From a config as written to a run's recipe. A flag is a function from config to config."""
