"""Write counties.dta: 60 imaginary counties over 8 years, drawn at random with the seed 2027."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(2027)
county, year = np.divmod(np.arange(480), 8)
year += 2016

# Half the counties get a hiring subsidy from 2020 on, which raises employment by 8%.
treated = county < 30
subsidy = treated & (year >= 2020)

# Local demand, which is not recorded, raises wages and jobs together, and so hides the elasticity
# of -0.5. The minimum wage moves only wages.
demand = rng.normal(0, 0.03, 480)
minwage = rng.uniform(8, 12, 480).round(2)
size = rng.normal(size=60)[county]
log_wage = 2 + 0.4 * np.log(minwage) + 0.05 * size + demand + rng.normal(0, 0.02, 480)
trend = 0.02 * (year - 2016)
log_jobs = 10 + 0.5 * size + trend + 0.08 * subsidy - 0.5 * log_wage + demand
log_jobs += rng.normal(0, 0.02, 480)

counties = pd.DataFrame(
    {
        "county": (county + 1).astype("int8"),
        "year": year.astype("int16"),
        "treated": treated.astype("int8"),
        "subsidy": subsidy.astype("int8"),
        "jobs": np.exp(log_jobs).round().astype("int32"),
        "wage": np.exp(log_wage).round(2).astype("float32"),
        "minwage": minwage.astype("float32"),
    }
)
path = Path(__file__).with_name("counties.dta")
counties.to_stata(path, write_index=False, time_stamp=datetime(2027, 1, 1))
