"""The commands, as short functions that join the other packages."""
