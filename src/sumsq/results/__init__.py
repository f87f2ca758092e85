"""The result that users hold, and its saved form."""
