"""Azure against Azurite, and Google Cloud Storage against moto. All are on loopback, with dummy keys.

Google's XML API is modelled on S3's, and that is all that moto stands for: it checks none of Google's tokens.
"""

import base64
import datetime
import json
import os
import re
import subprocess
import urllib.parse
from pathlib import Path

import boto3
import numpy as np
import pandas as pd
import pytest
from azure.storage.blob import ContainerClient, generate_container_sas
from conftest import assert_same, command_fit, command_predict, mixed, run
from deltalake import DeltaTable, write_deltalake
from servers import moto_port, serving

ACCOUNT = "dummy"
KEY = base64.b64encode(b"dummy-account-key").decode()
TOKEN = "dummy-bearer-token"


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    flags = "--blobHost 127.0.0.1 --blobPort 0 --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
    env = {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    folder = tmp_path_factory.mktemp("azurite")
    with subprocess.Popen(["azurite-blob", *flags.split()], env=env, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            said = next(line for line in process.stdout if b"successfully listens" in line)
            port = int(said.rsplit(b":", 1)[1])
            credential = {"account_name": ACCOUNT, "account_key": KEY}
            container = ContainerClient(f"http://127.0.0.1:{port}/{ACCOUNT}", "data", credential)
            container.create_container()
            yield port, container
        finally:
            process.kill()


@pytest.fixture(scope="module")
def moto():
    with moto_port() as port:
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", **keys)
        client.create_bucket(Bucket="google", ACL="public-read-write")
        yield port, client


# In `bare` there are no keys. Even the metadata addresses point at the proxy, where a request to one would be seen.
@pytest.fixture
def azure(azurite):
    port, container = azurite
    with serving(port) as proxy:
        url = f"http://{proxy.host}"
        proxy.root, proxy.secret = "az://data", KEY
        proxy.bare = {"AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT, "AZURE_STORAGE_ENDPOINT": f"{url}/{ACCOUNT}"}
        proxy.bare |= {"AZURE_MSI_ENDPOINT": url, "AZURITE_BLOB_STORAGE_URL": url}
        proxy.env = proxy.bare | {"AZURE_STORAGE_ACCOUNT_KEY": KEY}
        proxy.put = lambda key, data: container.upload_blob(key, data, overwrite=True)
        proxy.get = lambda key: container.download_blob(key).readall()
        yield proxy


@pytest.fixture
def google(moto):
    port, client = moto
    with serving(port) as proxy:
        proxy.root, proxy.secret = "gs://google", TOKEN
        proxy.bare = {"GOOGLE_BASE_URL": f"http://{proxy.host}"}
        proxy.bare |= {"GCE_METADATA_HOST": proxy.host, "GCE_METADATA_IP": proxy.host}
        proxy.env = proxy.bare | {"GOOGLE_BEARER_TOKEN": TOKEN}
        proxy.put = lambda key, data: client.put_object(Bucket="google", Key=key, Body=data)
        proxy.get = lambda key: client.get_object(Bucket="google", Key=key)["Body"].read()
        yield proxy


def upload(store, folder):
    for path in Path(folder).rglob("*"):
        if path.is_file():
            store.put(str(path), path.read_bytes())


def with_days(store):
    for k in range(3):
        Path(f"d/day={k}").mkdir(parents=True)
        mixed(300, seed=k).to_parquet(f"d/day={k}/a part.parquet")
    Path("d/_SUCCESS").touch()
    upload(store, "d")
    return store


@pytest.fixture(params=["azure", "google"])
def store(request):
    return with_days(request.getfixturevalue(request.param))


def failure(store, source, env, status=1):
    done = run("-i", source, env=env)
    assert done.returncode == status and store.secret not in done.stderr, done.stderr
    return done.stderr


def test_inputs_models_and_outputs(store):
    root, options = store.root, ["-l", 3, "--features", "*"]
    expected = command_fit("-i", "d", *options)
    store.put("d/logs//run.log", b"an odd key")
    for source in ("d", "d/*/*.parquet"):
        assert_same(command_fit("-i", f"{root}/{source}", *options, env=store.env), expected)
    for _ in range(2):
        done = run("-i", "d", *options, "-o", f"{root}/m.json", env=store.env)
        assert done.returncode == 0 and json.loads(store.get("m.json")) == expected
    remote = command_predict("-m", f"{root}/m.json", "-i", f"{root}/d", env=store.env)
    pd.testing.assert_frame_equal(remote, command_predict("-i", "d"))
    done = run("predict", "-i", f"{root}/d", "-o", f"{root}/d/day=0/a part.parquet", env=store.env)
    assert done.returncode == 2 and "would replace an input" in done.stderr


def test_a_large_output_goes_in_parts(store):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(250_000, 2)), columns=["x", "y"])
    frame.to_parquet("big.parquet")
    command_fit("-i", "big.parquet")
    done = run("predict", "-i", "big.parquet", "--keep", "y", "-o", f"{store.root}/p.csv", env=store.env)
    assert done.returncode == 0, done.stderr
    assert sum("partNumber" in request or "blockid" in request for request in store.requests) > 1
    Path("p.csv").write_bytes(store.get("p.csv"))
    np.testing.assert_allclose(pd.read_csv("p.csv").y, frame.y)


def test_a_delta_table(store):
    write_deltalake("lake/my t", mixed(300, seed=0), partition_by=["city"])
    DeltaTable("lake/my t").create_checkpoint()
    write_deltalake("lake/my t", mixed(200, seed=1), mode="overwrite")
    upload(store, "lake")
    expected = command_fit("-i", "lake", "-l", 3)
    # Azurite cannot start a listing in the middle, and this setting says so.
    env = store.env | {"AZURE_STORAGE_USE_EMULATOR": "true"}
    roots = [store.root] + [f"abfss://data@{ACCOUNT}.dfs.core.windows.net"] * (store.root == "az://data")
    for root in roots:
        found = command_fit("-i", f"{root}/lake", "-l", 3, env=env)
        assert found["rows"] == 200
        assert_same(found, expected)


def test_stamps_keep_the_state_and_show_a_change(store):
    def counts():
        summary = json.loads(run("-i", f"{store.root}/d", "--state", "s", "--json", env=store.env).stdout)
        return summary["files_read"], summary["files_reused"]

    def replace(day):
        store.put("d/day=1/a part.parquet", Path(f"d/day={day}/a part.parquet").read_bytes())

    assert [counts(), counts(), replace(0) or counts()] == [(3, 0), (0, 3), (1, 2)]
    assert not any(
        store.secret.encode() in path.read_bytes() for path in [*Path("s").iterdir(), Path("ridge-model.json")]
    )
    store.fault = lambda request: replace(2) if "Range" in request.headers else None
    said = failure(store, f"{store.root}/d", store.env)
    assert "day=1" in said and "changed during the run" in said


def test_faults_are_retried_or_clear(store):
    faults = ["drop", None, "cut", None, (503, ""), None, (429, "")]
    store.fault = lambda request: faults.pop() if faults and "Range" in request.headers else None
    assert_same(command_fit("-i", f"{store.root}/d", "-l", 3, env=store.env), command_fit("-i", "d", "-l", 3))
    assert faults == []
    store.fault = lambda request: (403, f"{store.secret} is wrong for {request.path}")
    assert "credentials" in failure(store, f"{store.root}/d", store.env)
    store.fault = lambda request: "whole" if "Range" in request.headers else None
    assert "ignores requests for a range" in failure(store, f"{store.root}/d", store.env)


def test_no_metadata_service_is_asked(azure, google):
    url = f"http://{azure.host}"
    names = ("TOKEN_SERVICE_URL", "WORKLOAD_HOST", "SESSION_TOKEN", "CLUSTER_IDENTIFIER")
    fabric = {f"AZURE_FABRIC_{name}": url for name in names}
    for store, settings in [
        (azure, {}),
        (azure, {"AZURE_CLIENT_ID": "id", "AZURE_TENANT_ID": "id", "AZURE_SKIP_SIGNATURE": "false"}),
        (azure, {"AZURE_CREDENTIAL_TYPE": "managed_identity", "AZURE_STORAGE_ACCOUNT_KEY": KEY}),
        (azure, fabric),
        (google, {}),
        (google, {"HOME": os.getcwd(), "GOOGLE_APPLICATION_CREDENTIALS": ""}),
    ]:
        assert "--instance-credentials" in failure(store, f"{store.root}/d", store.bare | settings)
        assert store.requests == []
    with_days(azure)
    assert command_fit("-i", "az://data/d", env=azure.env | fabric)["rows"] == 900
    assert all(request.split()[1].startswith(f"/{ACCOUNT}/data") for request in azure.requests)


def test_azure_addresses_and_shared_access_signatures(azure):
    with_days(azure)
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
    sas = generate_container_sas(ACCOUNT, "data", KEY, permission="rl", expiry=expiry)
    signature = urllib.parse.parse_qs(sas)["sig"][0]
    azure.secret = max(re.findall(r"\w+", signature), key=len)
    env = azure.bare | {"AZURE_STORAGE_SAS_TOKEN": sas}
    long = f"abfss://data@{ACCOUNT}.dfs.core.windows.net/d"
    assert command_fit("-i", long, "az://data/d", env=env)["rows"] == 900
    done = run("-i", long, "-o", "az://data/refused.json", env=env)
    assert done.returncode == 1 and "AZURE_* credentials" in done.stderr and azure.secret not in done.stderr
    assert "in the environment" in failure(azure, f"az://data/d?{sas}", env, status=2)
    del env["AZURE_STORAGE_ACCOUNT_NAME"]
    assert command_fit("-i", long, env=env)["rows"] == 900
    assert "AZURE_STORAGE_ACCOUNT_NAME" in failure(azure, "az://data/d", env)


def test_a_google_service_account_signs_its_own_token(google):
    with_days(google)
    key = subprocess.run(["openssl", "genrsa", "2048"], capture_output=True, text=True, check=True).stdout
    account = {"type": "service_account", "private_key": key, "private_key_id": "1", "client_email": "a@b.invalid"}
    Path("account.json").write_text(json.dumps(account))
    tokens = set()
    google.fault = lambda request: tokens.add(request.headers["Authorization"])
    env = google.bare | {"GOOGLE_APPLICATION_CREDENTIALS": "account.json"}
    assert command_fit("-i", "gs://google/d", env=env)["rows"] == 900
    [claims] = [json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")) for token in tokens]
    assert claims["iss"] == "a@b.invalid"
    google.secret = key.splitlines()[1]
    env = google.bare | {"GOOGLE_APPLICATION_CREDENTIALS": json.dumps(account)}
    assert "settings cannot be used" in failure(google, "gs://google/d", env)
