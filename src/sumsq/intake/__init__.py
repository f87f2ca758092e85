"""What a user passes, checked and turned into a design."""
