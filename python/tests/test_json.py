"""JSON lines give the model that the same rows give as Parquet, and that NumPy gives."""

import gzip
import json
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import assert_same, command_fit, command_predict, mixed, run, timed_rows
from test_memory import fits, measured


def lines_of(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write(rows, name="d.jsonl"):
    Path(name).write_text(lines_of(rows))
    return name


def failure(*arguments, **options):
    done = run(*arguments, **options)
    assert done.returncode == 1, done.stderr
    return done.stderr


def test_a_late_float_and_a_late_key_give_the_exact_model():
    rng = np.random.default_rng(0)
    count, late = 70_000, 69_000
    a, b = rng.integers(0, 9, count).astype(float), rng.normal(size=count)
    a[late:] += 0.5
    y = a + b * (np.arange(count) >= late) + rng.normal(size=count)
    rows = [{"a": int(a[i]), "y": y[i], "pad": ["x" * 90]} for i in range(late)]
    rows += [{"b": b[i], "y": y[i], "a": a[i]} for i in range(late, count)]
    assert Path(write(rows)).stat().st_size > 9 << 20
    b[:late] = b[late:].mean()
    expected = np.linalg.lstsq(np.c_[a, b, np.ones(count)], y)[0]
    written = set()
    for threads in (1, 5):
        fit = command_fit("-i", "d.jsonl", "-l", 0, "--threads", threads)["targets"][0]
        written.add(Path("ridge-model.json").read_bytes())
    np.testing.assert_allclose([*fit["coefficients"], fit["intercept"]], expected, rtol=1e-9)
    assert len(written) == 1

    said = failure("-i", "-", input=lines_of(rows))
    assert f"line {late + 1}" in said and "the key 'b' first appears here" in said
    rows[0]["b"] = None
    fit = command_fit("-i", "-", "-l", 0, input=lines_of(rows))["targets"][0]
    np.testing.assert_allclose([*fit["coefficients"], fit["intercept"]], expected, rtol=1e-9)


def test_files_as_they_are_saved():
    frame = mixed(600)
    frame.to_parquet("d.parquet")
    options = ["-l", 2, "--categorical", "k", "--weight", "w"]
    expected = command_fit("-i", "d.parquet", *options)
    # Python writes NaN for a missing number, and for a missing text.
    text = lines_of(frame.to_dict("records"))
    assert '"city": NaN' in text
    saved = {
        "plain.jsonl": text.encode(),
        "a.ndjson.gz": gzip.compress(text.encode()),
        "a.jsonl.zst": pa.compress(text.encode(), "zstd", asbytes=True),
        "part-0.json": text.replace("NaN", "null").encode(),
        "no-extension": text.replace('"a": NaN, ', "").encode(),
        "windows.jsonl": ("\n" + text + "\n  \n").replace("\n", "\r\n").encode("utf-16"),
        "joined.jsonl": text.replace("\n", "", 400).replace("\n", "\n\ufeff", 3).rstrip().encode("utf-8-sig"),
        "words.jsonl": text.replace('"a": NaN', '"a": "NA"').replace('"k": 3', '"k": "3.0"').encode(),
        "floats.jsonl": text.replace('"k": 3', '"k": 3.0').encode(),
    }
    for name, contents in saved.items():
        Path(name).write_bytes(contents)
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("plain.jsonl")
    for name in [*saved, "a.zip"]:
        found = command_fit("-i", name, *options)
        assert found["features"] == expected["features"], name
        assert_same(found, expected)
    with open("a.ndjson.gz", "rb") as compressed:
        assert_same(command_fit("-i", "-", *options, stdin=compressed), expected)
    Path("old.jsonl").write_bytes(text.replace("\\u00e3", "ã").encode("windows-1252"))
    assert "--encoding" in failure("-i", "old.jsonl")
    assert command_fit("-i", "old.jsonl", "--encoding", "windows-1252", *options)["features"] == expected["features"]


def test_columns_mean_what_they_do_in_parquet():
    frame = timed_rows(500)
    rng = np.random.default_rng(1)
    rows = frame.assign(t=frame.t.dt.strftime("%Y-%m-%d %H:%M:%S")).replace({np.nan: None}).to_dict("records")
    for k, row in enumerate(rows):
        row |= {"id": 2**60 + k % 3, "flag": k % 4 == 0, "list": rng.normal(size=2).tolist(), "none": None}
        row |= {"s": {"u": rng.normal(), "inner": {"v": k % 7}}, "tags": ["a"] * (k % 3)}
        row["vector"] = {"type": 0, "size": 4, "indices": [k % 4], "values": [rng.normal()]}
        if k % 5 == 1:
            row["vector"] = {"type": 1, "values": rng.normal(size=4).tolist()}
    pq.write_table(pa.Table.from_pylist(rows), "d.parquet")
    write(rows)
    for options in (
        ["--categorical", "id", "--na-values", "Oslo,2"],
        ["--features", "a,s,t,flag"],
        ["--features", "s.inner.v,city", "--by", "k"],
        ["--formula", "flag ~ a + city:b + hour(t)", "--loss", "logistic"],
    ):
        predictions = []
        for name in ("d.parquet", "d.jsonl"):
            command_fit("-i", name, "-l", 2, *options)
            predictions += [command_predict("-i", scored, "--keep", "id,city") for scored in ("d.parquet", "d.jsonl")]
        for other in predictions[1:]:
            pd.testing.assert_frame_equal(other, predictions[0], rtol=1e-7)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"x": 1, "y": 2', "does not end on this line"),
        ('{"x": 1, "y": oops}', "not a valid JSON object"),
        ("[1, 2]", "not a JSON object"),
        ('{"x": 1, "y": 2} []', "another value follows"),
        ('{"x": "lots", "y": 2}', "column 'x': 'lots' is not a number"),
        ('{"x": [1], "y": 2}', "column 'x': this value does not fit"),
        ('{"x": 1.2.3, "y": 2}', "column 'x': this value does not fit"),
        ('{"x": Infinity, "y": 2}', "column 'x'"),
        ('{"x": ' + "[" * 1_000_000, "limit of 64 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_line(line, words):
    good = lines_of({"x": k, "y": k % 7, "note": "[{" * 70} for k in range(2000))
    Path("d.jsonl").write_text(f"{good}\n{line}\n{good}")
    said = failure("-i", "d.jsonl", "--features", "x")
    assert "d.jsonl, line 2002" in said and words in said and len(said) < 400


def test_what_is_not_used_may_be_anything():
    rows = [{"x": k, "y": 2 * k, "s": {"u": k % 2, "junk": [k] if k % 3 else k}, "map": {k: 1}} for k in range(11_000)]
    fit = command_fit("-i", write(rows), "--features", "x,s.u", "-l", 0)["targets"][0]
    assert fit["coefficients"] == pytest.approx([2, 0], abs=1e-8)
    assert "map" in run("-i", "d.jsonl").stdout


def test_a_model_does_not_replace_json_lines():
    write([{"x": k, "y": k} for k in range(3)], "other.json")
    done = run("-i", write([{"x": k, "y": k} for k in range(3)]), "-o", "other.json")
    assert done.returncode == 2 and "data file" in done.stderr


def test_memory_holds_and_a_long_line_is_refused_quickly():
    block = lines_of({"y": k % 11, "v": [(k * j) % 10 for j in range(1, 41)], "note": ["n" * 2000]} for k in range(500))
    Path("d.jsonl").write_text(block * 100)
    fits(80, "-i d.jsonl -l 1 --threads 8")
    Path("d.jsonl").write_text(block + '{"y": "' + "a" * (70 << 20) + '"}\n')
    started = time.monotonic()
    status, said = measured(64, "-i d.jsonl")
    assert status != 0 and "line 501" in said and "raise --memory" in said
    assert "line 501: this line is past the limit of 64M" in failure("-i", "d.jsonl")
    assert time.monotonic() - started < 20
