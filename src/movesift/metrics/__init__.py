"""Evaluation of a result against ground truth."""
