"""The networks: their wiring, encoders and heads, and the features that they are shown."""
