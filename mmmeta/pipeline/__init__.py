"""The steps of a run, in their order. `training.py` and `testing.py` each have the whole of one."""
