"""The review of a result: a ranked list of the objects and frames that may be wrong."""
