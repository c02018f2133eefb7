"""Times two threads against one on tables of many levels, and many groups against the pooled fit.

python cores.py BINARY DATA_DIR [panel ids groups]
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from jobs import Jobs, grouped, show
from measure import best

ID_LEVELS = {"user": 100_000, "item": 30_000, "shop": 10_000, "page": 10_000}


def skewed_ids(rows: int) -> pa.Table:
    """Five numbers and four id columns. The level of rank k has a share of the rows that falls as 1/(k + 10)."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((5, rows))
    y = x.sum(axis=0) + rng.standard_normal(rows)
    codes = {}
    for name, levels in ID_LEVELS.items():
        shares = 1 / (np.arange(levels) + 10)
        codes[name] = rng.permutation(levels)[rng.choice(levels, rows, p=shares / shares.sum())]
        y += rng.normal(0, 0.5, levels)[codes[name]]
    return pa.table({**{f"x{j}": column for j, column in enumerate(x)}, **codes, "y": y})


class Cores(Jobs):
    def time_threads(self, name: str, path: Path, rounds: int, *flags: Any) -> None:
        jobs = {f"{count} threads": partial(self.fit, path, "--threads", count, *flags) for count in (1, 2)}
        show(name, best(jobs, rounds), "2 threads")

    def panel(self) -> None:
        self.time_threads("panel", self.workload("panel.parquet"), 3, "--categorical", "worker,firm,year", "-l", 0)

    def ids(self) -> None:
        path = self.file("ids", partial(skewed_ids, 10**6), row_group_size=100_000)
        for method, rounds in (("auto", 2), ("by-term", 2), ("cv", 1)):
            self.time_threads(f"ids, {method}", path, rounds, "--categorical", ",".join(ID_LEVELS), "-l", method)

    def groups(self) -> None:
        path = self.file("groups-10000000-10000", partial(grouped, 10**7, 10_000, 10))
        jobs = {"pooled": partial(self.fit, path, "--exclude", "g"), "by": partial(self.fit, path, "--by", "g")}
        show("10,000 groups", best(jobs, 5), "pooled")


if __name__ == "__main__":
    Cores.main(__doc__)
