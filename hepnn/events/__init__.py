"""The plan from a chunk of events to rows: names, particles, cuts and the fold hash."""
