"""Start Vault and S3, fill them for the shop example, and show its prod profile."""

import os
import subprocess
import sys
from pathlib import Path

from support.servers import Minio, NotInstalledError, Vault

SHOP = Path(__file__).parents[2] / "docs/examples/shop"
OBJECT = """\
db:
  host: db.{profile}.internal
  password: left-here-by-mistake
features:
  giftCards: true
"""
SECRETS = {
    "db": {"user": "shop_rw", "password": "correct-horse"},
    "stripe": {"apiKey": "not-a-real-key"},
    "admin": {"password": "never-requested"},
}


def fill(vault, minio):
    s3, kv = minio.client(), vault.client().secrets.kv.v2
    s3.create_bucket(Bucket="acme-config")
    for profile in ("staging", "prod"):
        body = OBJECT.format(profile=profile).encode()
        s3.put_object(Bucket="acme-config", Key=f"{profile}/shop.yaml", Body=body)
        for name, fields in SECRETS.items():
            kv.create_or_update_secret(f"shop/{profile}/{name}", fields)


def main():
    # The user's own stores and credentials play no part.
    for name in [name for name in os.environ if name.startswith(("AWS_", "VAULT_"))]:
        del os.environ[name]
    with Vault() as vault, Minio() as minio:
        os.environ.update(vault.variables() | minio.variables())
        fill(vault, minio)
        for arguments in (["show", "-p", "prod"], ["explain", "db.password", "-p", "prod"]):
            print(f"\n$ confold {' '.join(arguments)}", flush=True)
            subprocess.run([sys.executable, "-m", "confold", *arguments], cwd=SHOP, check=True)


if __name__ == "__main__":
    try:
        main()
    except NotInstalledError as error:
        sys.exit(str(error))
