"""Stage 3: the SVM whose decision function separates moving from static space."""
