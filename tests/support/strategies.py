"""Hypothesis strategies for keys, values and trees."""

from hypothesis import strategies as st

TRICKY = [
    *("", " ", "no", "On", "y", "null", "~", "1e5", "0042", "0x1F", "1_000", "12:30", "3.10", ".5"),
    *("2031-04-05", "a: b", "a #b", "- x", "*a", "&a", "!a", "{a}", "[a]", "<<", "=", "---", "%a"),
    *(
        "${X}",
        "$$",
        "$X",
        "$(id)",
        "`id`",
        "'",
        '"',
        "\\",
        "a\\",
        "\\n",
        "a\nb",
        "a\n",
        "\r\n",
        "\t",
    ),
    *(
        "top\n  it's low\n",
        'go!$x "q" \\n',
        "é火",
        "\x1b[2J",
        "\x7f",
        "\x85",
        "\xa0",
        "\u2028",
        "\ufeff",
    ),
    *("localhost:8080", "http://x/y?a=1#b", "256Mi", "1.2.3", "0o17", "0b1", "-", "--flag", "a,b"),
]
texts = st.one_of(
    st.sampled_from(TRICKY),
    st.lists(st.sampled_from(TRICKY), max_size=3).map("".join),
    st.text(max_size=8),
)
scalars = st.one_of(
    texts, st.booleans(), st.none(), st.integers(), st.floats(allow_nan=False, allow_infinity=False)
)


def values(leaves=scalars, keys=texts, size=8):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=size,
    )


def trees(leaves=scalars, keys=texts):
    return st.dictionaries(keys, values(leaves, keys), max_size=4)


def leaves_of(tree, parent=()):
    """Return the leaves of nested dicts, by their tuple paths."""
    found = {}
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            found |= leaves_of(value, (*parent, key))
        else:
            found[(*parent, key)] = value
    return found
