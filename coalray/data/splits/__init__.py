"""Making the splits that a dataset lacks, so that no held-out photo is given away by another.

`assignment.assign_splits` is the place to start reading. `sequences` finds frames by their names,
`blocks` and `grouping` gather what must stay together, `stratification` deals the groups out, and
`gaps` holds back the frames between two splits. `model_labelled` then adds unchecked frames to
train.
"""
