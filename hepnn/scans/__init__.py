"""`hepnn scan`: its points, their trials, the choice among them and its report."""
