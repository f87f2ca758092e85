"""A formula applied to a source: terms, levels and missing rows, down to blocks of numbers."""
