"""Agents who plan: tasks, the worlds that they may be in, and the solver behind `Rational`."""
