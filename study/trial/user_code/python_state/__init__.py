"""The state that a user's model keeps outside its `state_dict`: finding, restoring and saving it.

It may lie in attributes, containers, plain objects, closures, classes and global variables.
"""
