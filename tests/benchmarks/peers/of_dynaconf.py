from dynaconf import Dynaconf


def load(files, keys):
    settings = Dynaconf(settings_files=files, merge_enabled=True)
    settings.exists(keys[0])  # It loads at the first use.
    return settings


def as_dict(settings):
    found = {key.lower(): value for key, value in settings.as_dict().items()}
    return {key: value for key, value in found.items() if isinstance(value, dict)}


def reader(settings):
    return settings.get
