from functools import partial

from omegaconf import OmegaConf


def load(files, keys):
    layers = [OmegaConf.load(name, max_yaml_expanded_nodes=None) for name in files]
    return OmegaConf.unsafe_merge(*layers)


def as_dict(config):
    return OmegaConf.to_container(config)


def reader(config):
    return partial(OmegaConf.select, config)
