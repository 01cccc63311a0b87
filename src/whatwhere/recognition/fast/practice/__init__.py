"""Trains the shared networks on procedural objects. Users need not: the weights are shipped."""
