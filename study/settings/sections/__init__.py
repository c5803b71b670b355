"""The settings of a trial, in a file for each section. Each has one declaration:

    dropout: float = setting(Real(0, 1), "Dropout", 0.0, neutral=0.0)

The docstring under a declaration is its meaning, for the help and the docs. Where the default is
computed, the docstring ends in "Default: ..." and describes it. A declaration with an annotation is
also a field of the trial's spec. Settings resolve in order, so a default may read those above it.
"""
