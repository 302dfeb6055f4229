"""Training: the loop, the optimiser, checkpoints, tuning and sweeps."""
