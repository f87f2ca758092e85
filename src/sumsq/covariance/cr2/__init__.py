"""The parts of CR2: its coordinates, its dominant clusters, and its degrees of freedom."""
