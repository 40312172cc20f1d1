"""`task: assign`: finds each parent's daughters in a list."""
