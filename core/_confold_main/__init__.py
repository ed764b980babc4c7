"""Start the `confold` command. This is outside the package so as to run before its imports."""

import gc


def main() -> None:
    # Imports and a load make many objects and next to no garbage, so collecting only delays them.
    gc.set_threshold(200_000)
    from confold import _cli

    _cli.main()
