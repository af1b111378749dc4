"""The graph of format version 1. Frozen: never edit this folder.

`verify` proves a file by building its graph again and comparing the two. So a change to one
constant or one node here would make every stored model of this version unservable. A different
graph is a new version, in a folder of its own; see `model_file.GRAPH_BUILDERS`.
"""
