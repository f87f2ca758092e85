"""What the cells of a file mean: numbers, dates, booleans or levels."""
