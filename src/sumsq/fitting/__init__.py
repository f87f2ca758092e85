"""From a call to a Fit: the way through the layers, and the result that users hold."""
