"""Logs, whole or as a stream of events."""
