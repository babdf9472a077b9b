"""Our classes for mmdet, mmseg and mmpretrain. Each module imports one host at most.

Data sets and metrics read through `mmmeta.data`. A config's pipeline keeps the stock loading steps, which the
hosts' inferencers look for by name; the data sets put their own in place as they are built.

A stand-in replaces one method of one built object with faster code that gives the same values, so configs and
checkpoints stay the hosts' own. Where a class or a setting is not covered, nothing is replaced.
"""
