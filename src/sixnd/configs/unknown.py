"""Values that only a run would show, such as a command's output.

Each is a mark inside ordinary text, so it passes through quoting, `bash -c` and here-documents
like any other word, and matters only if a reader asks for the key that holds it.
"""

import re

UNSET = "is not set in the files"
OUTPUT = "is the output of"

_MARK = re.compile("\ue000((?:[0-9a-f]{2})*)x((?:[0-9a-f]{2})*)\ue001")


def unknown(cause: str, variable: str = "") -> str:
    """A mark. `cause` goes on from "it", as in "it is the output of ..."."""
    parts = (text.encode(errors="replace").hex() for text in (variable, cause))
    return "\ue000{}x{}\ue001".format(*parts)


def is_known(text: str) -> bool:
    return not _MARK.search(text)


def first_unknown(*texts: str) -> str:
    """The first mark in these, or nothing."""
    found = _MARK.search(" ".join(texts))
    return found[0] if found else ""


def assigned_to(variable: str, text: str) -> str:
    """A mark keeps the name of the first variable that holds it."""
    return _MARK.sub(lambda mark: mark[0] if mark[1] else unknown(_text(mark[2]), variable), text)


def or_empty(text: str) -> str:
    """Without the variables that nothing sets, as `${A:-1}` and `[ -z "$A" ]` see it."""
    return _MARK.sub(lambda mark: "" if _text(mark[2]) == UNSET else mark[0], text)


def known_end(text: str) -> str:
    """What follows the last mark: the part of `$ROOT/conf/a.json` that can be looked for."""
    return _MARK.split(text)[-1]


def known_part(text: str) -> str:
    return _MARK.sub("", text)


def shown(text: str) -> str:
    return _MARK.sub(lambda mark: f"${_text(mark[1])}" if mark[1] else "...", text)


def why_unknown(text: str) -> str:
    """A clause such as "depends on $TP, which is the output of ..."; empty if it is known."""
    mark = _MARK.search(text)
    if not mark:
        return ""
    variable, cause = _text(mark[1]), _text(mark[2])
    return f"depends on ${variable}, which {cause}" if variable else cause


def _text(digits: str) -> str:
    return bytes.fromhex(digits).decode(errors="replace")
