"""Awkward shapes stay within `--memory`, or are refused first with a figure that is enough."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COMMAND = Path(__file__).parents[2] / "target/release/ridge-stream"
# A child inherits its parent's peak, so the parent has to be small.
LAUNCH = (
    "import os, resource, sys; status = os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]);"
    "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
pytestmark = pytest.mark.skipif(not COMMAND.exists(), reason="it measures the command without Python around it")


def within(budget, arguments, may_be_refused=True):
    command = [sys.executable, "-S", "-c", LAUNCH, COMMAND, *arguments.split(), f"--memory={budget}M"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    status, kibibytes = map(int, done.stdout.split()[-2:])
    assert kibibytes < 1024 * budget, f"{arguments}: {kibibytes // 1024}M in {budget}M"
    if status != 0:
        named = re.search(r"a budget of (\d+)M", done.stderr)
        assert may_be_refused and named, f"{arguments}: {done.stderr}"
        within(int(named[1]), arguments, may_be_refused=False)


def table(rng, rows, features, targets=1):
    names = [f"x{j}" for j in range(features)] + [f"y{k}" for k in range(targets)]
    return pa.table(dict(zip(names, rng.normal(size=(len(names), rows)), strict=True)))


@pytest.mark.parametrize("seed", range(10))
def test_every_command_on_an_awkward_shape(seed):
    rng = np.random.default_rng(seed)
    features, targets = [(3, 1), (40, 300), (700, 2), (12_000, 1), (5, 3000)][seed % 5]
    rows = int(rng.integers(1_000_000, 4_000_000)) // (features + targets)
    files, groups = [(1, 1), (1, 30_000 // (features + targets)), (3000 // (features + targets) + 1, 1)][seed % 3]
    whole = table(rng, rows, features, targets)
    os.mkdir("d")
    for k, part in enumerate(np.array_split(np.arange(rows), files)):
        pq.write_table(whole.take(part), f"d/{k}.parquet", row_group_size=max(1, len(part) // groups))
    budget = int(rng.choice([40, 64, 100]))
    within(budget, f"-i d -t y* -o m.json {'--posterior' if features < 1000 else ''}")
    for command in [
        "predict -i d -o p.parquet",
        "evaluate -i d",
        "report -i d -o r.html",
        "export -o c.csv --format csv",
    ]:
        within(budget, f"{command} -m m.json")


@pytest.mark.parametrize("options", ["-t y0 --by g", "-t g --classes", "--formula y0~.+words(s) --lambda 10"])
@pytest.mark.parametrize(("features", "keys"), [(3, 20_000), (60, 500)])
def test_groups_classes_and_words(options, features, keys):
    rng = np.random.default_rng(features)
    rows = 100_000
    texts = [" ".join(f"w{k}" for k in words) for words in rng.integers(0, keys, (rows, 6))]
    columns = {"s": texts} if "words" in options else {"g": rng.integers(0, keys // 10 ** ("classes" in options), rows)}
    pq.write_table(table(rng, rows, features).append_column(*columns, [*columns.values()]), "t.parquet")
    within(64, f"-i t.parquet {options} -o m.json")
    for command in ["predict -o p.parquet", "evaluate", "report -o r.html"]:
        within(64, f"{command} -i t.parquet -m m.json")
    within(64, "export -o c.csv --format csv -m m.json")


@pytest.mark.parametrize(("rows", "length", "budget"), [(500_000, 500, 128), (30_000, 20_000, 64)])
def test_long_kept_text_is_written_within_the_budget(rows, length, budget):
    rng = np.random.default_rng(0)
    text = pa.DictionaryArray.from_arrays(rng.integers(0, 3, rows, dtype="i4"), [letter * length for letter in "abc"])
    pq.write_table(table(rng, rows, 2).append_column("s", text), "t.parquet", store_schema=False)
    within(budget, "-i t.parquet -t y0 --exclude s -o m.json", may_be_refused=False)
    within(budget, "predict -i t.parquet -m m.json --keep s,x0 -o p.parquet", may_be_refused=False)
    written, given = (pq.read_table(name, read_dictionary=["s"]).to_pandas() for name in ["p.parquet", "t.parquet"])
    assert (
        written.x0.equals(given.x0)
        and (written.s.map(lambda s: s[0]).astype(str) == given.s.map(lambda s: s[0]).astype(str)).all()
    )


def test_the_posteriors_of_many_targets_are_made_within_the_budget():
    pq.write_table(table(np.random.default_rng(0), 3000, 200, 500), "t.parquet")
    within(128, "-i t.parquet -t y* --posterior -o m.json", may_be_refused=False)
    assert Path("m.json").stat().st_size < 20e6


def test_a_huge_page_and_a_wide_kept_list_are_refused_in_time():
    values = np.random.default_rng(0).normal(size=(60_000, 256)).astype("f4")
    rows = pa.table({"e": pa.ListArray.from_arrays(np.arange(60_001) * 256, values.ravel()), "y": values.sum(axis=1)})
    pq.write_table(rows, "page.parquet", data_page_size=1 << 28, max_rows_per_page=1 << 20, use_dictionary=False)
    pq.write_table(rows, "t.parquet")
    within(64, "-i page.parquet -o m.json")
    within(80, "predict -i t.parquet -m m.json --keep e -o p.parquet")


def test_many_targets_are_cross_validated_within_the_budget():
    pq.write_table(table(np.random.default_rng(0), 3000, 50, 2000), "t.parquet")
    within(96, "-i t.parquet -t y* --lambda cv -o m.json")
