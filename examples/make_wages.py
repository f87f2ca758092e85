"""Write wages.csv: 600 imaginary workers, drawn at random with the seed 2027."""

from pathlib import Path

import numpy as np
import polars as pl

rng, count = np.random.default_rng(2027), 600
age = rng.uniform(22, 64, count).round(1)
schooling = rng.integers(3, size=count)
region = rng.integers(3, size=count)

# Pay rises with age and then levels off: later and higher with more schooling.
start = np.array([2.55, 2.70, 2.85])[schooling]
rise = np.array([0.30, 0.62, 1.05])[schooling]
peak = np.array([44, 49, 54])[schooling]
career = start + rise * (1 - ((age - peak) / (peak - 22)) ** 2)
log_wage = career + np.array([0.0, -0.12, 0.15])[region] + rng.normal(0, 0.14, count)

workers = {
    "wage": np.exp(log_wage).round(2),
    "age": age,
    "education": np.array(["school", "college", "advanced"])[schooling],
    "region": np.array(["north", "south", "west"])[region],
}
pl.DataFrame(workers).write_csv(Path(__file__).with_name("wages.csv"))
