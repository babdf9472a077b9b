"""Faster stand-ins for parts of mmdet and mmseg. Each gives the values of the host's code, which is its twin.

A stand-in replaces one method of one built object, so configs and checkpoints stay the hosts' own. Where a
class or a setting is not covered, nothing is replaced.
"""
