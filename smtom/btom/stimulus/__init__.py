"""The posterior for one path in a task, step by step and by name."""
