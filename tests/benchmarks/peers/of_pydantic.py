from functools import cache
from typing import Any

from pydantic import create_model
from pydantic_settings import BaseSettings, YamlConfigSettingsSource

reader = None


@cache
def schema(files, keys):
    class Base(BaseSettings):
        @classmethod
        def settings_customise_sources(cls, settings_cls, **others):
            return (YamlConfigSettingsSource(settings_cls, list(files), deep_merge=True),)

    return create_model("Settings", __base__=Base, **dict.fromkeys(keys, (dict[str, Any], ...)))


def load(files, keys):
    return schema(tuple(files), keys)()


def as_dict(settings):
    return vars(settings)
