"""Worlds as TOML files."""
