"""The HTML that Outlook wraps in RTF, taken out again as Microsoft's MS-OXRTFEX describes.

The libraries that do this are under the GPL or LGPL, or depend on one that is.
"""

import re
from dataclasses import dataclass, replace
from itertools import groupby

_TOKEN = re.compile(
    rb"\\(?P<word>[a-z]+)(?P<number>-?\d{1,9})? ?|\\'(?P<hex>[0-9a-f]{2})|\\(?P<symbol>.)"
    rb"|(?P<brace>[{}])|(?P<text>[^\\{}\r\n]+)",
    re.IGNORECASE | re.DOTALL,
)
_FONT = re.compile(rb"\\f(\d+)(?:\\[a-z]+\d*)*?\\fcharset(\d+)")
_CODE_PAGE = re.compile(rb"\\ansicpg(\d+)")
# The code page of each `\fcharset`.
_CHARSETS = {128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258, 177: 1255}
_CHARSETS |= {178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}
_CHARACTERS = {b"par": "\n", b"line": "\n", b"tab": "\t", b"~": "\xa0", b"_": "-", b"bullet": "•"}
_CHARACTERS |= {b"lquote": "‘", b"rquote": "’", b"ldblquote": "“", b"rdblquote": "”"}
_CHARACTERS |= {b"endash": "–", b"emdash": "—", b"\\": "\\", b"{": "{", b"}": "}"}
_NO_CONTENT = (b"*", b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pntext", b"pict")
_UNICODE = 1200


@dataclass(slots=True)
class _Group:
    code_page: int
    skipped: bool = False
    # Between `\htmlrtf` and `\htmlrtf0` stands what only an RTF reader should see.
    rtf_only: bool = False
    # How many stand-in characters follow each Unicode one.
    stand_ins: int = 1


def wrapped_html(rtf: bytes) -> str:
    """The page from which an RTF body with `\\fromhtml1` was made."""
    default = int(found[1]) if (found := _CODE_PAGE.search(rtf, 0, 200)) else 1252
    fonts = {
        int(font): _CHARSETS.get(int(charset), default) for font, charset in _FONT.findall(rtf)
    }
    groups, pieces, stand_ins = [_Group(default)], list[tuple[int, bytes]](), 0
    for token in _TOKEN.finditer(rtf):
        group, name = groups[-1], token["word"] or token["symbol"]
        number = int(token["number"] or 1)
        if token["brace"]:
            groups[-1:] = (
                [group, replace(group)] if token[0] == b"{" else [group] * (len(groups) < 2)
            )
            stand_ins = 0
        elif name == b"htmltag":
            groups[-1] = _Group(default, stand_ins=group.stand_ins)
        elif name in _NO_CONTENT:
            group.skipped = True
        elif name == b"htmlrtf":
            group.rtf_only = bool(number)
        elif name == b"f":
            group.code_page = fonts.get(number, default)
        elif name == b"uc":
            group.stand_ins = max(number, 0)
        elif group.skipped or group.rtf_only:
            continue
        elif name == b"u":
            pieces.append((_UNICODE, (number % 2**16).to_bytes(2, "little")))
            stand_ins = group.stand_ins
        elif name:
            pieces.append((_UNICODE, _CHARACTERS.get(name, "").encode("utf-16-le")))
        else:
            data = token["text"] or bytes.fromhex(token["hex"].decode())
            pieces.append((group.code_page, data[stand_ins:]))
            stand_ins = max(stand_ins - len(data), 0)
    return "".join(
        b"".join(data for _, data in run).decode(
            "utf-16-le" if code_page == _UNICODE else f"cp{code_page}", "replace"
        )
        for code_page, run in groupby(pieces, lambda piece: piece[0])
    )
