"""The plan from chunks to rows; weights and folds."""
