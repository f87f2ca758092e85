"""Many fits at once: groups, windows, responses and paths of penalties."""
