"""Runs that are trained on a family of worlds, and take their world when they are asked."""
