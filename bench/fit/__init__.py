"""Fits the numbers of a target's device to measured times."""
