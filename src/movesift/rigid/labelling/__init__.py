"""The E step: which rigid motion explains each surfel."""
