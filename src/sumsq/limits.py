"""The stated limits. Past one, sumsq refuses before it takes the memory."""

DESIGN_COLUMNS = 5_000
FORMULA_CHARACTERS = 100_000
FORMULA_DEPTH = 50
POWER = 64
EXACT_COLUMNS = 200
DENSE_LEVELS = 2_000  # outside the largest absorbed effect, for an exact rank and for leverages
DERIVE_UNKNOWNS = 30
