"""Worlds, data and reference implementations that several tests share."""
