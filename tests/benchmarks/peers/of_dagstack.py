from dagstack.config import Config


def load(files, keys):
    return Config.load_paths(files)


def as_dict(config):
    return config.snapshot()


def reader(config):
    return config.get
