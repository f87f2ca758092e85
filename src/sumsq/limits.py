"""The stated limits. Past one, sumsq refuses before it takes the memory."""

DESIGN_COLUMNS = 5_000
FORMULA_CHARACTERS = 100_000
FORMULA_DEPTH = 50
POWER = 64
EXACT_COLUMNS = 200
DENSE_LEVELS = 2_000  # outside the largest absorbed effect, for an exact rank and for leverages
FOLD_CELLS = 1 << 27  # of all the folds' Gram matrices together, at 16 bytes each
DERIVE_UNKNOWNS = 30
# A compressed file may pass one of these, but not both. Real tables shrink 3 to 50 times.
UNPACKED_BYTES = 256 << 20
UNPACKED_RATIO = 200
