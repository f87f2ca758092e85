"""Many fits at once: groups, windows and responses, all as moments for the one solver."""
