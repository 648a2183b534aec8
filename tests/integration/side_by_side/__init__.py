"""
Sequences of steps that hutch-vmm and Firecracker can both be put through, and what should come of
each. test_side_by_side.py holds hutch to them, and `./dev compare` Firecracker.
"""
