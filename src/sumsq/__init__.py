"""Linear regression that is right to the last digits, and fast."""

__version__ = "0.1.0"
