"""From a call to a Fit: the way through the layers."""
