"""The switches that hold each library to AVX2, on a processor that has AVX-512."""

ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",  # as NumPy 2.4 names them
    "OPENBLAS_CORETYPE": "Haswell",  # under NumPy, SciPy and R
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",  # oneDAL, under sklearnex, has MKL inside it
}

NOTE = """\
Held to AVX2: sumsq, NumPy, OpenBLAS, and MKL, which forms sklearnex's products. Not held: oneDAL's
other loops, whose only switch is in C++; and polars, polars-ds, polars-ols, within and pyfixest's
Rust, which have none."""
