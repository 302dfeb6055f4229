"""The history encoder that has no weight tied to a place, and corrects the conjugate update."""
