"""Write stores.csv: 30 imaginary stores over 8 years, drawn at random with the seed 2027."""

from pathlib import Path

import numpy as np
import polars as pl

rng = np.random.default_rng(2027)
store, year = np.divmod(np.arange(240), 8)

# Better stores and better years have higher prices and higher sales, which hides the elasticity.
quality = rng.normal(size=30)[store]
trend = 0.02 * year + rng.normal(0, 0.03, 8)[year]
price = np.exp(1.4 + 0.12 * quality + trend + rng.normal(0, 0.12, 240)).round(2)
promotion = rng.binomial(1, 0.35, 240)
demand = 8.6 + 0.3 * quality + 2 * trend - 1.3 * np.log(price) + 0.2 * promotion
sales = np.exp(demand + rng.normal(0, 0.1, 240)).round().astype(int)

columns = {"store": store + 1, "year": year + 2017, "price": price, "promotion": promotion}
pl.DataFrame(columns | {"sales": sales}).write_csv(Path(__file__).with_name("stores.csv"))
