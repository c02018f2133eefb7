"""S3, against moto on loopback, behind a proxy that counts requests and can spoil them."""

import json
import urllib.parse
from pathlib import Path

import boto3
import numpy as np
import pandas as pd
import pytest
from conftest import assert_same, command_fit, mixed, run
from deltalake import DeltaTable, write_deltalake
from servers import moto_port, serving

KEY, SECRET = "dummy-access-key", "dummy-secret-key"


@pytest.fixture(scope="module")
def server():
    with moto_port() as port:
        yield port


@pytest.fixture
def proxy(server):
    with serving(server) as proxy:
        yield proxy


@pytest.fixture
def s3(server, proxy):
    endpoint = f"http://{proxy.host}"
    # Even the metadata address points at the proxy, where a request to it would be seen.
    proxy.bare = {"AWS_ENDPOINT_URL": endpoint, "AWS_METADATA_ENDPOINT": endpoint}
    proxy.env = proxy.bare | {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
    proxy.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{server}", **keys)
    proxy.client.create_bucket(Bucket="data")
    for k in range(3):
        Path(f"d/day={k}").mkdir(parents=True)
        mixed(seed=k).to_parquet(f"d/day={k}/part.parquet", row_group_size=1000)
        proxy.client.upload_file(f"d/day={k}/part.parquet", "data", f"d/day={k}/part.parquet")
    proxy.client.put_object(Bucket="data", Key="d/_SUCCESS", Body=b"done")
    return proxy


def test_prefixes_globs_and_outputs(s3):
    expected = command_fit("-i", "d", "-l", 3, "--features", "*")
    for source in ("s3://data/d", "s3://data/d/", "s3://data/d/*/*.parquet", "s3://data/d/**", "s3a://data/d"):
        assert_same(command_fit("-i", source, "-l", 3, "--features", "*", env=s3.env), expected)
    assert run("-i", "d", "-l", 3, "--features", "*", "-o", "s3://data/m.json", env=s3.env).returncode == 0
    assert json.load(s3.client.get_object(Bucket="data", Key="m.json")["Body"]) == expected
    gated = run("-i", "d", "-l", 1e9, "--validate", "s3://data/d/day=0", "-o", "s3://data/m.json", env=s3.env)
    assert gated.returncode == 4 and s3.client.head_object(Bucket="data", Key="m.json.rejected")


def test_a_model_and_the_previous_one_change_together(s3):
    def night(penalty):
        return run("-i", "d", "-l", penalty, "--validate", "d/day=0", "-o", "s3://data/n.json", env=s3.env)

    def penalties():
        objects = [s3.client.get_object(Bucket="data", Key=key) for key in ("n.json", "n.json.previous")]
        return [json.load(found["Body"])["targets"][0]["lambda"] for found in objects]

    assert [night(1).returncode, night(2).returncode] == [0, 0] and penalties() == [2, 1]
    s3.fault = lambda request: (403, "") if request.command == "PUT" and ".previous" in request.path else None
    assert night(3).returncode == 1 and penalties() == [2, 1]

    def roll_back_meanwhile(request):
        # The model is read once to see that it is no data file, and then by the gate.
        if request.command == "HEAD" and s3.requests.count("GET /data/n.json") >= 2:
            s3.client.copy_object(Bucket="data", Key="n.json", CopySource="data/n.json.previous")

    s3.requests, s3.fault = [], roll_back_meanwhile
    assert night(3).returncode == 5 and penalties() == [1, 1]


def test_only_needed_columns_are_fetched_and_large_outputs_go_in_parts(s3):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600_000, 8)), columns=list("abcdefgy"))
    frame.to_parquet("big.parquet")
    s3.client.upload_file("big.parquet", "data", "big.parquet")
    command_fit("-i", "s3://data/big.parquet", "--features", "a", env=s3.env)
    assert s3.sent < 0.3 * Path("big.parquet").stat().st_size
    assert run("predict", "-i", "big.parquet", "--keep", "y", "-o", "s3://data/p.csv", env=s3.env).returncode == 0
    assert sum("partNumber" in request for request in s3.requests) > 1
    np.testing.assert_allclose(pd.read_csv(s3.client.get_object(Bucket="data", Key="p.csv")["Body"]).y, frame.y)


def test_listing_follows_pages(s3):
    for k in range(1003):
        s3.client.put_object(
            Bucket="data", Key=f"many/{'_' if k < 1000 else 'z'}{k}.csv", Body=f"x,y\n{k},1\n".encode()
        )
    assert command_fit("-i", "s3://data/many", env=s3.env)["rows"] == 3


def test_etags_keep_the_state_and_show_a_change(s3):
    def counts():
        summary = json.loads(run("-i", "s3://data/d", "--state", "s", "--json", env=s3.env).stdout)
        return summary["files_read"], summary["files_reused"]

    def replace(request=None):
        if request is None or "Range" in request.headers:
            s3.client.upload_file(
                "d/day=0/part.parquet" if request is None else "d/day=2/part.parquet", "data", "d/day=1/part.parquet"
            )

    assert [counts(), counts(), replace() or counts()] == [(3, 0), (0, 3), (1, 2)]
    assert not any(
        word.encode() in path.read_bytes()
        for word in (KEY, SECRET)
        for path in [*Path("s").iterdir(), Path("ridge-model.json")]
    )
    s3.fault = replace
    done = run("-i", "s3://data/d", env=s3.env)
    assert done.returncode == 1 and "day=1" in done.stderr and "changed during the run" in done.stderr


@pytest.mark.parametrize("fault", ["drop", "cut", (503, "<Error><Code>SlowDown</Code></Error>")])
def test_passing_faults_are_retried(s3, fault):
    s3.fault = lambda request: fault if len(s3.requests) % 4 == 0 and "Range" in request.headers else None
    assert_same(command_fit("-i", "s3://data/d", "-l", 3, env=s3.env), command_fit("-i", "d", "-l", 3))


def test_lasting_faults_are_clear_and_keep_secrets(s3):
    def failure(source, env):
        done = run("-i", source, env=env)
        assert done.returncode == 1 and source in done.stderr and KEY not in done.stderr and SECRET not in done.stderr
        return done.stderr

    assert "AWS_ACCESS_KEY_ID" in failure("s3://data/d", s3.bare) and s3.requests == []
    assert "NoSuchBucket" in failure("s3://absent/d", s3.env)
    assert "no data files" in failure("s3://data/nothing/", s3.env)
    s3.fault = lambda request: (
        403,
        f"<Error><Code>InvalidAccessKeyId</Code><AWSAccessKeyId>{KEY}</AWSAccessKeyId></Error>",
    )
    assert "credentials" in failure("s3://data/d/", s3.env)
    s3.fault = lambda request: (503, "<Error><Code>SlowDown</Code></Error>")
    assert "SlowDown" in failure("s3://data/d/", s3.env)


def upload(s3, folder):
    for path in Path(folder).rglob("*"):
        if path.is_file():
            s3.client.upload_file(str(path), "data", str(path))


def test_a_delta_table_is_read_through_its_log(s3):
    write_deltalake("lake/my t", mixed(seed=0), partition_by=["city"])
    DeltaTable("lake/my t").create_checkpoint()
    write_deltalake("lake/my t", mixed(seed=1), mode="overwrite")
    upload(s3, "lake")
    options = ["-l", 3, "--features", "*", "--state", "s"]
    for path in ("lake", "lake/my t", "lake/my t/*/*.parquet", "lake/my t/city=Oslo"):
        found = command_fit("-i", f"s3://data/{path}", *options, env=s3.env)
        assert found["rows"] == (3000 if "Oslo" not in path else (mixed(seed=1).city == "Oslo").sum())
        assert_same(found, command_fit("-i", path, *options))
    assert all(request.split()[1].startswith("/data") for request in s3.requests)
    s3.fault = lambda request: (403, f"<Error><Code>Denied</Code>{KEY}</Error>") if ".json" in request.path else None
    done = run("-i", "s3://data/lake", env=s3.env)
    assert done.returncode == 1 and "Delta" in done.stderr and KEY not in done.stderr


def test_other_tables_empty_objects_and_clutter_are_as_on_disk(s3):
    def put(key, body=b"x,y\n1,2\n"):
        s3.client.put_object(Bucket="data", Key=key, Body=body)

    put("ice/data/a.csv")
    put("ice/metadata/v1.metadata.json")
    for path in ("ice", "ice/data", "ice/data/a.csv"):
        done = run("-i", f"s3://data/{path}", env=s3.env)
        assert done.returncode == 1 and "Iceberg" in done.stderr
    for key in ("e/", "e/sub/", "e/_SUCCESS"):
        put(key, b"")
    put("e/a.csv")
    put("e/a.csv.bak")
    summary = json.loads(run("-i", "s3://data/e", "--json", env=s3.env).stdout)
    assert summary["rows"] == 1 and summary["files_passed_over"][0]["name"] == "s3://data/e/a.csv.bak"
    assert run("-i", "d", "-o", "s3://data/e/a.csv", env=s3.env).returncode == 2
    put("e/b.csv", b"")
    done = run("-i", "s3://data/e", env=s3.env)
    assert done.returncode == 1 and "e/b.csv" in done.stderr and "empty" in done.stderr


def test_a_policy_that_allows_only_what_is_under_a_prefix(s3):
    def deny_the_rest(request):
        address = urllib.parse.urlsplit(request.path)
        prefix = urllib.parse.parse_qs(address.query).get("prefix", [address.path.removeprefix("/data/")])[0]
        return None if prefix.startswith("d/") else (403, "<Error><Code>AccessDenied</Code></Error>")

    s3.fault = deny_the_rest
    assert command_fit("-i", "s3://data/d", env=s3.env)["rows"] == 9000


def put_line(s3, key, slope):
    s3.client.put_object(Bucket="data", Key=key, Body=f"x,y\n0,0\n1,{slope}\n".encode())


def slope_of(s3, key):
    return command_fit("-i", f"s3://data/{key}", "-l", 0, env=s3.env)["targets"][0]["coefficients"][0]


def test_a_key_that_exists_is_never_a_pattern(s3):
    keys = ["b/k[1].csv", "b/k1.csv", "b/k2.csv", "b/run[1]/a.csv", "b/run1/a.csv", "b/k?.csv", "b/open[.csv"]
    for slope, key in enumerate(keys):
        put_line(s3, key, slope + 1)
    named = {"b/k[1].csv": 1, "b/k[2].csv": 3, "b/run[1]": 4, "b/run[1]/": 4, "b/k?.csv": 6, "b/open[.csv": 7}
    assert {key: slope_of(s3, key) for key in named} == pytest.approx(named)


def test_a_key_that_cannot_be_read_matters_only_if_it_is_wanted(s3):
    put_line(s3, "odd/a&b.csv", 2)
    for key in ("odd/logs//run.log", "odd//notes.md", "odd/tab\tbed.json", "/odd/c.csv"):
        put_line(s3, key, 9)
    s3.client.put_object(Bucket="data", Key="odd/empty//", Body=b"")
    assert [slope_of(s3, key) for key in ("odd", "odd/*.csv", "od[d]/*.csv", "odd//a&b.csv")] == pytest.approx([2] * 4)
    put_line(s3, "odd//a&b.csv", 9)
    assert slope_of(s3, "odd/*.csv") == pytest.approx(2)
    for key in ("odd", "odd//a&b.csv"):
        done = run("-i", f"s3://data/{key}", env=s3.env)
        assert done.returncode == 1 and "s3://data/odd//a&b.csv" in done.stderr and "plain key" in done.stderr
