import confuse


def load(files, keys):
    config = confuse.RootView([])
    for name in files:
        config.set(confuse.YamlSource(name))
    return config


def as_dict(config):
    return config.flatten()


def reader(config):
    def read(path):
        view = config
        for key in path.split("."):
            view = view[key]
        return view.get()

    return read
