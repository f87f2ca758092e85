"""Statistics of a solution. Each is a small function that states its convention."""
