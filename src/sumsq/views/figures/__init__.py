"""The figures, and what they are made of. Other layers call them through `views.plots`."""
