import confold


def load(files, keys):
    return confold.load(*files)


def as_dict(config):
    return config.to_dict()


def reader(config):
    return config.get
