"""The user's edits, and their effect on labels, tracks and the decision surface. No browser is needed."""
