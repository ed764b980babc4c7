"""Edit dotenv text in place."""

import re

from confold._emit.dotenv import spell
from confold._emit.refusal import UnwritableError
from confold._formats.dotenv import assignments
from confold._writing.spans import Edit, align
from confold._writing.splices import Splice, ending_like, line_start, newline_near, spliced

_NAME = re.compile(r"[^\s=#'\"]+")
_VALUE = re.compile(
    r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|(?<=[^=])(?=#)|(?:\S|[^\S\r\n]++(?![#\s]|\Z))*+""",
    re.DOTALL,
)


def edit(job: Edit) -> str:
    text, _, old, new, expand = job
    change = align(old, new)
    entries = list(assignments(text))
    splices = [
        Splice(line_start(text, entry.start), entry.end)
        for entry in entries
        if entry.name in change.removed
    ]
    for entry in {entry.name: entry for entry in entries}.values():  # The last of a name counts.
        if entry.name in change.changed and (raw := _VALUE.match(text, entry.value_start)):
            quote = raw[0][:1] if raw[0].startswith(("'", '"')) else ""
            gap = " " if text.startswith("#", raw.end()) and not raw[0] else ""
            splices.append(
                Splice(*raw.span(), spell(new[entry.name], quote, template=expand) + gap)
            )
    edited, newline = spliced(text, splices), newline_near(text, len(text))
    if change.added and edited and not edited.endswith(("\n", "\r")):
        edited += newline
    export = "export " if entries and text.startswith("export ", entries[-1].start) else ""
    for name, value in change.added.items():
        if not _NAME.fullmatch(name):
            raise UnwritableError("a name with a space, a quote, # or =")
        edited += f"{export}{name}={spell(value, template=expand)}{newline}"
    return ending_like(text, edited)
