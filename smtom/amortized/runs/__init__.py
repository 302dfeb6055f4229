"""A trained network as an observer, and the folder that holds it."""
