from dataclasses import make_dataclass
from functools import cache
from typing import Any

import dature

reader = None


@cache
def schema(keys):
    return make_dataclass("Settings", [(key, dict[str, Any]) for key in keys])


def load(files, keys):
    return dature.load(*(dature.Yaml12Source(file=name) for name in files), schema=schema(keys))


def as_dict(config):
    return vars(config)
