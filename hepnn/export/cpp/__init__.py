"""Prints a run's particles, cuts, inputs and fold as C++. It follows `expressions` and `events`
step by step, with code for one event in place of arrays of many."""
