"""Scores, intervals, significance tests and calibration checks on plain arrays."""
