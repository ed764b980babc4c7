"""Load from a real Vault and a real S3 server, 20 ms away, each time over new connections."""

import importlib.util
import json
import os
import warnings
from dataclasses import make_dataclass
from functools import partial
from urllib.parse import urlsplit

import boto3
import hvac

import confold
from benchmarks.proxy import delayed
from benchmarks.timing import race, report, require
from support.servers import ROOT_TOKEN, Minio, Vault


def entries(count):
    return {f"entry{n:03}": {f"field{n:03}": f"value-{n}"} for n in range(count)}


def merged(tree):
    return {field: value for fields in tree.values() for field, value in fields.items()}


def with_confold(folder, tree):
    if len(tree) == 1:
        return confold.load(f"vault://secret/{folder}/{next(iter(tree))}").to_dict()
    return merged(confold.load(f"vault://secret/{folder}/").to_dict())


def with_hvac(folder, tree):
    client = hvac.Client()
    with client.adapter.session:
        read = partial(client.secrets.kv.v2.read_secret_version, raise_on_deleted_version=True)
        return merged({name: read(f"{folder}/{name}")["data"]["data"] for name in tree})


def with_dagstack(folder, tree):
    from dagstack.config import Config, InMemorySource
    from dagstack.config.vault import TokenAuth, VaultSource

    vault = VaultSource(addr=os.environ["VAULT_ADDR"], auth=TokenAuth(token=ROOT_TOKEN))
    config = Config.load_from([InMemorySource(references(folder, tree)), vault])
    return {field: config.get_string(field) for field in merged(tree)}


def with_references(folder, tree):
    return confold.load(confold.Source(references(folder, tree), expand=True)).to_dict()


def references(folder, tree):
    return {
        field: f"${{secret:vault:secret/{folder}/{name}#{field}}}"
        for name, fields in tree.items()
        for field in fields
    }


def with_dynaconf(folder, tree):
    from dynaconf import Dynaconf

    # It reads one path, so it runs with one secret alone.
    settings = Dynaconf(
        vault_enabled=True,
        vault={"url": os.environ["VAULT_ADDR"], "token": ROOT_TOKEN},
        vault_kv_version=2,
        vault_path=f"{folder}/{next(iter(tree))}",
    )
    return {field: settings[field] for field in merged(tree)}


def with_dature(folder, tree):
    import dature

    where = {"host": "127.0.0.1", "port": urlsplit(os.environ["VAULT_ADDR"]).port, "scheme": "http"}
    sources = [
        dature.VaultSource(path=f"{folder}/{name}", token=ROOT_TOKEN, mount_point="secret", **where)
        for name in tree
    ]
    schema = make_dataclass("Settings", [(field, str) for field in merged(tree)])
    return vars(dature.load(*sources, schema=schema))


def s3_with_confold(folder, tree):
    return merged(confold.load(f"s3://bench/{folder}/").to_dict())


def s3_with_boto3(folder, tree):
    client = boto3.client("s3")
    keys = [
        one["Key"]
        for one in client.list_objects_v2(Bucket="bench", Prefix=f"{folder}/")["Contents"]
    ]
    bodies = [client.get_object(Bucket="bench", Key=key)["Body"].read() for key in keys]
    client.close()
    return merged({name: fields for body in bodies for name, fields in json.loads(body).items()})


def compare(title, rivals, count):
    tree = entries(count)
    calls = {name: partial(rival, f"of{count}", tree) for name, rival in rivals.items()}
    for name, call in calls.items():
        require(call() == merged(tree), name)
    report(title, race(calls, {1: 31, 20: 9, 200: 5}[count]))


def main():
    warnings.simplefilter("ignore", DeprecationWarning)  # hvac's, about how the peers call it
    rivals = {
        "confold": with_confold,
        "confold, by references": with_references,
        "a kept-alive hvac loop": with_hvac,
        "dagstack-config": with_dagstack,
        **({"dature": with_dature} if importlib.util.find_spec("dature") else {}),
    }
    with Vault() as vault, delayed(vault) as address:
        os.environ.update(vault.variables(), VAULT_ADDR=address)
        kv = vault.client().secrets.kv.v2
        for count in (1, 20, 200):
            for name, fields in entries(count).items():
                kv.create_or_update_secret(f"of{count}/{name}", fields)
            only_one = {"dynaconf": with_dynaconf} if count == 1 else {}
            compare(f"Vault, secrets: {count}", rivals | only_one, count)
    with Minio() as minio, delayed(minio) as address:
        os.environ.update(minio.variables(), AWS_ENDPOINT_URL=address)
        client = minio.client()
        client.create_bucket(Bucket="bench")
        for count in (20, 200):
            for name, fields in entries(count).items():
                body = json.dumps({name: fields}).encode()
                client.put_object(Bucket="bench", Key=f"of{count}/{name}.json", Body=body)
            rivals = {"confold": s3_with_confold, "a boto3 loop": s3_with_boto3}
            compare(f"S3, objects: {count}", rivals, count)
