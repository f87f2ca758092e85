"""Everything that Numba compiles. Importing these modules imports Numba, so do it late."""
