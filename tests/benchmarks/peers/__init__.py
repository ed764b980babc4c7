"""Drive each library as its manual says. Each module has the same few functions.

`load` takes file names, lowest first, and the top-level keys, for a library that needs a schema.
`as_dict` is for checking the answer, and is not timed. `reader` is None without a read by path.
"""

MODULES = {
    "confold": "of_confold",
    "confuse": "of_confuse",
    "dagstack-config": "of_dagstack",
    "dature": "of_dature",
    "dynaconf": "of_dynaconf",
    "omegaconf": "of_omegaconf",
    "pydantic-settings": "of_pydantic",
}


def installed():
    from importlib import import_module, metadata

    found = {}
    for name, module in MODULES.items():
        try:
            version = metadata.version(name)
        except metadata.PackageNotFoundError:
            print(f"{name} is not installed; it may need a later Python.")
        else:
            label = name if name == "confold" else f"{name} {version}"
            found[label] = import_module(f"{__name__}.{module}")
    return found
