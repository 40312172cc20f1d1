"""From trained networks to ntuples, metrics and the report."""
