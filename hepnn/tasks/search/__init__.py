"""What the tasks that rank a signal above a background have in common."""
