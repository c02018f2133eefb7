"""Measures the command against itself and against the machine. Each time is the best of several runs.

python measure.py BINARY DATA_DIR [methods threads cold predict growth nightly stages]
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from compare import OPTIONS, PEERS, warm
from workloads import WORKLOADS, dense, ensure

# The first pattern that a symbol matches names its stage.
STAGES = {
    "multiply": r"gram::update|outer::multiply|outer::update.*closure#[2-9]|Sums.*::add(_ind|$| )|products::",
    "solve": r"faer|gemm|solve::(?!store::chunk)|Triangle",
    "merge": r"merge",
    "decompress": r"snap::|ZSTD|HUF_",
    "decode": r"parquet|arrow|bits::|widen_all",
    "pack": r"transpose|column::|features::|store::chunk",
    "read": r"\[k\]",
}


class Bench:
    def __init__(self, binary: str, data: Path) -> None:
        self.binary, self.data, self.model = binary, data, data / "measure.model.json"

    @classmethod
    def main(cls, description: str | None) -> None:
        """Runs the methods that the command line names."""
        parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
        parser.add_argument("binary", type=os.path.abspath)
        parser.add_argument("data_dir", type=Path)
        parser.add_argument("measures", nargs="+")
        args = parser.parse_args()
        for measure in args.measures:
            getattr(cls(args.binary, args.data_dir), measure)()

    def command(self, path: Path, *flags: Any) -> list[str]:
        return [self.binary, "-q", "--json", "-i", str(path), "-o", str(self.model), *map(str, flags)]

    def fit(self, path: Path, *flags: Any) -> Any:
        self.model.unlink(missing_ok=True)
        return json.loads(subprocess.check_output(self.command(path, *flags)))

    def workload(self, name: str) -> Path:
        warm(path := ensure(self.data, name))
        return path

    def methods(self) -> None:
        """Each way of choosing lambda, against one fixed value."""
        path = self.workload("tall.parquet")
        times = best({m: (lambda m=m: self.fit(path, "-l", m)) for m in ("100", "gcv", "evidence", "cv")}, 9)
        print("methods", *(f"{name} {seconds / times['100']:.2f}x" for name, seconds in times.items()))

    def threads(self) -> None:
        """Two threads against one, beside what two separate processes gain."""
        for name in ("tall.parquet", "embed.parquet", "sparse.parquet"):
            command = self.command(self.workload(name), "-l", 100, "--threads")

            def run(threads: str, copies: int, command: list[str] = command) -> Callable[[], Any]:
                return lambda: [
                    p.wait()
                    for p in [subprocess.Popen([*command, threads], stdout=subprocess.DEVNULL) for _ in range(copies)]
                ]

            times = best({"one": run("1", 1), "two": run("2", 1), "apart": run("1", 2)}, 7)
            print(
                f"threads {name} {times['one'] / times['two']:.2f}x,",
                f"two processes {2 * times['one'] / times['apart']:.2f}x",
            )

    def cold(self) -> None:
        """A file that is not in the page cache, against a plain read of it and against the cached fit."""

        def read_beside_fit(path: Path, other: Path) -> None:
            with subprocess.Popen(self.command(other, "-l", 100), stdout=subprocess.DEVNULL):
                warm(path)

        for name, other in permutations(("tall.parquet", "tall.npy")):
            path = ensure(self.data, name)
            jobs = {"read": partial(warm, path), "fit": partial(self.fit, path, "-l", 100)}
            beside = {"beside": partial(read_beside_fit, path, self.workload(other))}
            cold, cached = best(jobs | beside, 7, partial(evict, path)), best(jobs, 7)
            print(
                f"cold {name} fit {cold['fit']:.2f}s, read {cold['read']:.2f}s,",
                f"read beside a cached fit of the other file {cold['beside']:.2f}s,",
                f"cached fit {cached['fit']:.2f}s, cached read {cached['read']:.2f}s",
            )

    def predict(self) -> None:
        for name in ("narrow.parquet", "tall.parquet", "sparse.parquet"):
            self.fit(path := self.workload(name), "-l", 100)
            command = [
                self.binary,
                "predict",
                "-q",
                "-m",
                self.model,
                "-i",
                path,
                "-o",
                self.data / "predictions.parquet",
            ]
            jobs = {
                "predict": lambda command=command: subprocess.check_output(command),
                "read": lambda path=path: warm(path),
            }
            for state, before in {"cached": warm, "cold": evict}.items():
                times = best(jobs, 5, partial(before, path))
                print(f"predict {name}, {state}, {times['predict']:.2f}s, a plain read {times['read']:.2f}s")

    def growth(self) -> None:
        """Time and memory against rows and against features, plotted to growth.png."""
        from matplotlib import pyplot, ticker

        def point(rows: int, features: int) -> tuple[float, float]:
            subprocess.check_output(
                [self.binary, "demo", "-q", "--rows", str(rows), "--features", str(features)], cwd=self.data
            )
            # Whether a file is mapped depends on how it came to be cached, so each is read back from the disk.
            os.sync()
            evict(path := self.data / "demo.parquet")
            warm(path)
            runs = [self.fit(path, "-l", 100) for _ in range(5)]
            seconds, peak = min(run["seconds"] for run in runs), max(run["peak_memory_bytes"] for run in runs) / 2**20
            print(f"growth {rows} x {features}: {seconds:.3f}s, {peak:.0f}M")
            return seconds, peak

        rows, features = [300_000, 10**6, 3 * 10**6, 10**7, 3 * 10**7], [10, 30, 100, 300, 1000, 3000]
        sweeps = {
            "rows, at 20 features": (rows, [point(n, 20) for n in rows]),
            "features, at 100,000 rows": (features, [point(100_000, p) for p in features]),
        }
        figure, axes = pyplot.subplots(1, 4, figsize=(12, 2.8), layout="constrained")
        panels = [(label, sweep, k) for label, sweep in sweeps.items() for k in (0, 1)]
        for axis, (label, (sizes, points), k) in zip(axes, panels, strict=True):
            axis.plot(sizes, [found[k] for found in points], "o-", color=f"C{k}")
            axis.set(
                xscale="log",
                xlabel=label,
                title=("seconds", "peak memory, MiB")[k],
                **({"ylim": (0, 1.2 * max(p[1] for p in points))} if k else {"yscale": "log"}),
            )
            axis.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
            axis.grid(alpha=0.3)
        figure.savefig(self.data / "growth.png", dpi=90)
        (self.data / "demo.parquet").unlink()

    def nightly(self) -> None:
        """A year of daily files and one more, with a rolling window and decay."""
        days, state, first = self.data / "days", self.data / "state", np.datetime64("2025-01-01", "s")
        days.mkdir(exist_ok=True)
        table = next(dense(60_000, 100, np.float64, 60_000))

        def write(day: int) -> None:
            times = pa.array(first + day * 86_400 + np.arange(len(table)) * 86_400 // len(table))
            pq.write_table(table.append_column("t", times), days / f"{day:03}.parquet", use_dictionary=False)

        def fit(since: int, *flags: Any) -> Any:
            return self.fit(
                days, "--time-column", "t", "--half-life", "90d", "--since", first + since * 86_400 + 43_200, *flags
            )

        for day in range(365):
            write(day)
        fit(0, "--state", state)
        nights = []
        for day in range(1, 4):
            write(364 + day)
            os.sync()
            nights.append(fit(day, "--state", state))
        night, whole = min(nights, key=lambda run: run["seconds"]), min(fit(3)["seconds"] for _ in range(3))
        print(
            f"nightly {night['seconds']:.3f}s with {night['files_read']} files read,",
            f"in full {whole:.2f}s: {night['seconds'] / whole:.1%}",
        )
        shutil.rmtree(days)
        shutil.rmtree(state)

    def stages(self) -> None:
        """Where the time goes, by `perf`. Build with RUSTFLAGS=-Csymbol-mangling-version=v0, to name the kernels."""
        for name in (name for name in WORKLOADS if PEERS[name][0] not in OPTIONS):
            record, shares = str(self.data / "perf.data"), Counter[str]()
            self.model.unlink(missing_ok=True)
            subprocess.check_output(
                ["perf", "record", "-q", "-o", record, *self.command(self.workload(name), "-l", 100)]
            )
            report = subprocess.check_output(
                ["perf", "report", "-i", record, "--sort", "symbol", "--stdio", "-n", "-q"], text=True
            )
            for count, symbol in re.findall(r"% +(\d+) +(\[.*)", report):
                shares[next((stage for stage, pattern in STAGES.items() if re.search(pattern, symbol)), "other")] += (
                    int(count)
                )
            order = ["read", "decompress", "decode", "pack", "multiply", "merge", "solve", "other"]
            print("stages", name, *(f"{stage} {shares[stage] / shares.total():.0%}" for stage in order))


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def best(jobs: dict[str, Any], rounds: int, before: Callable[[], None] = lambda: None) -> dict[str, float]:
    """Runs the jobs in turn, so that a slow spell of the machine falls on all of them."""
    times = dict.fromkeys(jobs, np.inf)
    for name in [*jobs] * rounds:
        before()
        start = time.perf_counter()
        jobs[name]()
        times[name] = min(times[name], time.perf_counter() - start)
    return times


if __name__ == "__main__":
    Bench.main(__doc__)
