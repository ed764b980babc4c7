"""Work out, from a source's options, as whom and where to call AWS."""

import os
import re
from typing import NamedTuple

import confold

_ARN = re.compile(r"arn:[^:]+:[^:]+:([^:]+):")
_STEERING = re.compile(r"AWS_(ENDPOINT_URL.*|(DEFAULT_)?(REGION|PROFILE)|CONFIG_FILE|ROLE_ARN)")


class Options(NamedTuple):
    region: str | None
    profile: str | None
    role_arn: str | None
    endpoint_url: str | None


def options_of(source: confold.Source) -> Options:
    options = Options(*(_text(source, name) for name in Options._fields))
    if options.role_arn and not re.fullmatch(
        r"arn:[^:]+:iam:[^:]*:[^:]*:role/.+", options.role_arn
    ):
        raise confold.InvalidSourceError(
            "the option `role_arn` is malformed. Write it as arn:aws:iam::ACCOUNT:role/NAME."
        )
    # Only its own region answers for an ARN. Botocore reads AWS_DEFAULT_REGION, not AWS_REGION.
    arn = _ARN.match(source.path)
    region = arn[1] if arn else options.region or os.environ.get("AWS_REGION") or None
    return options._replace(region=region)


def address() -> str:
    """Return what the environment says of the account, region and server that a name is in."""
    names = list(filter(_STEERING.fullmatch, os.environ))
    # A temporary key changes by the hour, and with it no cache entry would ever be found.
    if "AWS_SESSION_TOKEN" not in os.environ:
        names.append("AWS_ACCESS_KEY_ID")
    return " ".join(f"{name}={os.environ.get(name, '')}" for name in sorted(names))


def pinned_version(source: confold.Source) -> str | None:
    version = _text(source, "version")
    if version and source.path.endswith("/"):
        raise confold.InvalidSourceError(
            "a tree has no `version`. Remove the option, or name one entry."
        )
    return version


def _text(source: confold.Source, name: str) -> str | None:
    """Return an option as text. An empty one is refused, since the default may be another store."""
    value = source.options.get(name)
    if value is not None and (type(value) not in (str, int) or value == ""):
        raise confold.InvalidSourceError(f"the option `{name}` must be text, and not empty.")
    return None if value is None else str(value)
