"""A backend whose answers a test controls."""

import confold


class Memory(confold.Backend):
    """Returns `data`, or raises it if it is an exception. Counts its reads."""

    def __init__(self, data, **attributes):
        self.data = data
        self.reads = 0
        vars(self).update(attributes)

    def read(self, request):
        self.reads += 1
        if isinstance(self.data, Exception):
            raise self.data.restated()
        return self.data


def plugin(make):
    """Return a plugin, for `plugins=`, whose backend for a source is `make(source)`."""

    class Plugin:
        @confold.hookimpl
        def confold_backend(self, source):
            return make(source)

    return Plugin()
