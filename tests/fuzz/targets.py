"""Each target takes any text, and may raise only `ConfigError`.

They call the parsers directly: through `load`, threads would hide both coverage and crashes.
"""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from pathlib import Path

import toml_rs

from confold import ConfigError, LimitError
from confold._errors import all_good
from confold._formats.toml.read import is_tame
from confold._pipeline.fetch import Fetched
from confold._pipeline.load import Loader
from confold._pipeline.parse import parse
from confold._pipeline.plan import LoadPlan, combinations, make_plan
from confold._runtime.backend import Document, Given
from confold._runtime.formats import Formats
from confold._runtime.plugins import Registry
from confold._spec.manifest import read_manifest
from confold._spec.source import Source, parse_url
from confold._tree.filters import Filter, parse_rules
from confold._tree.leaves import Origin, Provenance, flatten
from confold._tree.paths import format_path, parse_path
from confold._tree.secrets import looks_secret
from confold._tree.templates import parse_template, placeholders
from confold._writing.placing import rewrite
from confold._writing.updates import Draft
from support.toml import SAMPLES, by_tomllib, described

FORMATS = Formats(Registry())
FOLDER = tempfile.mkdtemp(prefix="confold-fuzz-")
NEW_VALUES = ["x", "a: b\n", "two\nlines\n", None, 1.5, [], {}, [1, {"k": "v"}], {"k": {"l": [1]}}]


def format_of(name):
    return FORMATS.get(name, 10)


def paths(text):
    segments = parse_path(text)
    assert parse_path(format_path(segments)) == segments
    assert parse_path(format_path([text])) == (text,)


def patterns(text):
    allow, _, rest = text.partition(",")
    deny, _, path = rest.partition(",")
    keys = tuple(path.split("/")[:100])
    keep = Filter(parse_rules(allow or None, deny or None), "fold")
    for names in (None, "env"):
        [leaf] = flatten({keys[-1]: [{"a": 1}]}, keys[:-1], Provenance(Origin("s"), names=names))
        for length in range(len(keys) + 1):
            assert not (keep.holds_all(keys[:length], len(keys) - length) and keep.passes(leaf))


def urls(text):
    looks_secret(text)
    parse_url(text)


def expansion(text):
    assert "".join(getattr(piece, "text", piece) for piece in parse_template(text)) == text
    for placeholder in placeholders(text):
        if placeholder.url:
            Source(placeholder.url)


def references(text):
    """Each line is PATH=TEXT, and a blank one starts the next layer. The last is variables."""
    blocks = [
        dict(line.partition("=")[::2] for line in one.split("\n")) for one in text.split("\n\n")
    ]
    backends = [Given(one, untyped=one is blocks[-1], names="dotted") for one in blocks]
    sources = [Source(backend, expand=True) for backend in backends]
    readings = map(Fetched, sources, backends, ([Document(one)] for one in blocks), repeat({}))
    loader = Loader(LoadPlan(sources, "fold", (), {}, []))
    parsed = all_good(parse(reading, FORMATS) for reading in readings)
    repr(loader.assemble(parsed, read=lambda wanted: [ConfigError() for _ in wanted]).config)


def manifests(text):
    """The text after | stands for every file that the text before it includes."""
    top, _, included = text.partition("|")
    Path(FOLDER, "top").write_text(top), Path(FOLDER, "other").write_text(included)
    manifest = read_manifest("top", lambda path: f"{FOLDER}/{'top' if path == 'top' else 'other'}")
    for profile, chosen in combinations(manifest)[:3]:
        make_plan((), manifest, profile, vars=chosen)


def reader(name, text):
    format_of(name).parse(text[1:], text[:1] == "$")


def toml(text):
    """It must read as tomllib reads it, or be refused where tomllib refuses it."""
    try:
        found = described(format_of("toml").parse(text, False)[0].data)
    except LimitError:
        return
    except ConfigError:
        found = None
    assert found == by_tomllib(text)


def toml_repeated(text):
    """What is between the first two | is repeated, which must not overflow a small stack."""
    start, part, end = [*text.split("|", 2), "", ""][:3]
    text = start + part[:24] * 1500 + end
    threading.stack_size(256 * 1024)
    with ThreadPoolExecutor(1) as pool:
        if is_tame(text):
            pool.submit(toml_rs.loads, text, toml_version="1.0.0").exception()


def editor(name, text):
    """Two characters choose the leaf and the change; the rest is the file."""
    which, change = map(ord, text[:2].ljust(2))
    text = text[2:].lstrip("\ufeff")
    documents = format_of(name).parse(text, False)
    if not documents or not isinstance(documents[0].data, dict):
        return
    leaves = flatten(documents[0].data, (), Provenance(Origin("s")))
    path = leaves[which % len(leaves)].path if leaves else ("new",)
    draft, value = Draft(documents[0].data), NEW_VALUES[change % len(NEW_VALUES)]
    action = change // len(NEW_VALUES) % 3
    if action:
        path = path if action == 1 else (*path[:-1], "new")
        draft.set(path, format_of(name).stored(value, draft.get(path)))
    else:
        draft.remove(path)
    rewrite(Source("file"), Document(text.encode(), format=name), format_of(name), {0: draft.data})


FILES = {
    "yaml": [
        "a: &x\n  - b: |+\n      t\n\n    c: {d: !!str 1, e}\n  -\n"
        "? f\n: [*x, :1] # i\ng:\n  <<: {j: 'k'}\n",
        "%YAML 1.2\n---\na: !!binary aGk=\nb: >-\n  0x1\n...\n---\n1e5: .inf",
    ],
    "json": ['{"a": [1.0,], // c\n "b": {/* d */},}'],
    "toml": ["a.b = 1\n[[c]]\nd = {e = 1}\n[f]\n"],
    "dotenv": ["A='b' #c\nD=\nC=${A}${urlencode:A}"],
    "ini": ['[a]\nb = "c" ; d\nb = e\n  f\ng\n[h]\n'],
    "configparser": ["[a]\nb = c\n d"],
    "properties": ["a.b = c\\\n  d\n! e\nf \\u00e9\n"],
}
MANIFEST = (
    "profiles: [a]\nvars: {r: e}\nsources: [{include: x, when: {r: e}}, '{r}/{profile}']\n"
    "|vars: {r: [e, u]}\nx-a: &a {url: u, at: b}\nsources: [*a]\nviews: {v: {secrets: false}}"
)
_SEEDS = {
    paths: ['a.b\\.c[0].""[*]'],
    patterns: ["a.*.**,a.b_c,a/b.c/d"],
    urls: ["https://u:p@h:1/a%20b?c=d#e"],
    expansion: ["$$${A:-b}${secret:vault:a/b?version=1#c:-d}${urlencode:key:a[0]:?}"],
    references: ["a.b=1\nc=${key:a}\nd=x${urlencode:key:c.b:-${key:e}}\n\nc.b=${key:a.b}\n\ne=2"],
    manifests: [MANIFEST],
    toml: SAMPLES,
    toml_repeated: ["a = [|{b = [1, 'c']}, # d\n|]", 'a = {|b.c = "]",|}', "|[[a]]\nb = {}\n|"],
}
TARGETS = {target.__name__: (target, seeds) for target, seeds in _SEEDS.items()}
for _name, _texts in FILES.items():
    TARGETS.setdefault(_name, (partial(reader, _name), [f"${text}" for text in _texts]))
    TARGETS[f"edit_{_name}"] = partial(editor, _name), [f"00{text}" for text in _texts]
