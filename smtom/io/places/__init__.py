"""Places, from tables and shapes."""
