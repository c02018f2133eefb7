"""Times jobs along each axis on which a solver changes, to show that none takes far longer than a larger one.

python sweeps.py BINARY DATA_DIR [levels backtest by cv loo posterior crossed words search]
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from jobs import Jobs, reviews, show
from measure import best

LEVELS = (50, 100, 200, 400, 600, 900, 1100, 2500)
SECOND_LEVELS = (500, 1000, 1900, 2100, 3000, 4500, 5500)


def with_levels(rows: int, *levels: int) -> pa.Table:
    """A year of rows in 200 groups, with five numbers and some columns of levels."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((5, rows))
    codes = [rng.integers(0, count, rows) for count in levels]
    y = x.sum(axis=0) + rng.standard_normal(rows)
    y += sum(rng.standard_normal(count)[code] for count, code in zip(levels, codes, strict=True))
    columns = {f"x{j}": column for j, column in enumerate(x)} | {f"id{j}": code for j, code in enumerate(codes)}
    days = np.datetime64("2024-01-01") + np.arange(rows) * 364 // rows
    return pa.table({**columns, "y": y, "g": rng.integers(0, 200, rows), "t": days})


class Sweeps(Jobs):
    def sweep(self, name: str, paths: dict[int, Path], *options: object) -> None:
        """Prints each size's seconds, and the most times that any job takes as long as a larger one."""
        times = best({str(size): partial(self.fit, path, *options) for size, path in paths.items()}, 3)
        seconds = list(times.values())
        worst = max(earlier / later for k, earlier in enumerate(seconds) for later in seconds[k:])
        print(name, *(f"| {size}: {time:.3g} s" for size, time in times.items()), f"| worst {worst:.2f}x", flush=True)

    def over_levels(self, name: str, sizes: Iterable[int], others: list[int], *options: object) -> None:
        ids = ",".join(f"id{j}" for j in range(len(others) + 1))
        paths = {}
        for size in sizes:
            counts = [*others, size]
            paths[size] = self.file(f"levels-{'-'.join(map(str, counts))}", partial(with_levels, 400_000, *counts))
        self.sweep(name, paths, "--target", "y", "--features", f"x*,{ids}", "--categorical", ids, *options)

    def levels(self) -> None:
        self.over_levels("levels", LEVELS, [])
        self.over_levels("levels beside 30", LEVELS, [30])

    def backtest(self) -> None:
        self.over_levels("backtest", LEVELS, [], "--time-column", "t", "--backtest", "1w")

    def by(self) -> None:
        self.over_levels("by", LEVELS, [], "--by", "g")

    def cv(self) -> None:
        self.over_levels("cv", LEVELS, [], "-l", "cv")

    def loo(self) -> None:
        self.over_levels("loo", LEVELS, [], "-l", "loo")

    def posterior(self) -> None:
        self.over_levels("posterior", LEVELS, [], "--posterior")
        self.over_levels("posterior, second levels", SECOND_LEVELS, [20_000], "--posterior")

    def crossed(self) -> None:
        self.over_levels("second levels", SECOND_LEVELS, [20_000])

    def reviews(self, rows: int) -> Path:
        return self.file(f"words-{rows}", partial(reviews, rows), row_group_size=100_000)

    def words(self) -> None:
        paths = {rows: self.reviews(rows) for rows in (100, 300, 600, 800, 1000, 2000, 3000, 3600, 6000)}
        self.sweep("words", paths, "--formula", "words(text)")

    def search(self) -> None:
        for rows in (20_000, 200_000):
            fit = partial(self.fit, self.reviews(rows), "--formula", "words(text)")
            chosen = fit()["targets"][0]["lambda"]
            jobs = {"the chosen lambda": partial(fit, "-l", chosen), "100": partial(fit, "-l", 100), "the search": fit}
            show(f"words in {rows} rows", best(jobs, 1), "the chosen lambda")


if __name__ == "__main__":
    Sweeps.main(__doc__)
