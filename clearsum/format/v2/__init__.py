"""The graph of format version 2. Frozen once it is released, as version 1's is.

It is version 1's graph, but for its look-up tables, which are not padded.
"""
