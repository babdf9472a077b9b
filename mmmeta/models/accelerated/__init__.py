"""Faster forms of mmdet's and mmseg's own parts. Each module imports one of those at most.

A `FasterTwin` has the name and the weights of the class that it extends, and gives the same values.
`engine/machine/fast_types.py` builds it in that class's place, so saved configs and checkpoints stay
the stock ones.
With settings that its own code does not cover, it calls its parent's.
"""
