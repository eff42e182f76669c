"""Jupyter notebooks: Markdown, code, and the text and tables of the saved outputs."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.decoding import read_text, whole_characters
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.unseen import pictures_left_out
from agentkit.sources.text.plain import parse_text
from agentkit.sources.web import html

MAX_OUTPUT_CHARACTERS = 20_000
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_EMBEDDED_FILE = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]+")
_FENCE = re.compile(r"^ *```[^`\n]*$", re.MULTILINE)
# What a figure or a widget says of itself, such as "<Figure size 640x480 with 1 Axes>".
_PLACEHOLDER = re.compile(r"\[?<[^<>\n]*>\]?\s*")


def read(path: Path, options: Options) -> Parsed:
    notebook = json.loads(read_text(path, options.encoding))
    if not (isinstance(notebook, dict) and isinstance(cells := notebook.get("cells"), list)):
        raise SourceError("it is not a notebook of format 4; open it in Jupyter and save it again")
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "")
    notes: list[str] = []
    parts = (part for cell in cells for part in _markdown(cell, language, notes))
    parsed = parse_text(whole_characters("\n\n".join(filter(None, parts))), markdown=True)
    parsed.sentences["line"] = 0  # They would not be the file's lines.
    bundles = [each.get("data", ()) for cell in cells for each in cell.get("outputs", ())]
    bundles += [each for cell in cells for each in cell.get("attachments", {}).values()]
    pictures = sum(any(kind.startswith("image/") for kind in bundle) for bundle in bundles)
    notes += pictures_left_out(pictures, "to read them, export the notebook as HTML")
    return replace(parsed, notes=(*dict.fromkeys(notes), *parsed.notes))


def _markdown(cell: dict[str, Any], language: str, notes: list[str]) -> Iterator[str]:
    source = _text(cell.get("source", ""))
    if cell.get("cell_type") == "code":
        yield _fenced(source, language)
    else:  # A fence that is left open ends with its cell.
        yield _EMBEDDED_FILE.sub("", source) + "\n```" * (len(_FENCE.findall(source)) % 2)
    for output in cell.get("outputs", ()):
        text, is_markdown = _shown(output)
        if len(text) > MAX_OUTPUT_CHARACTERS:
            notes.append(f"outputs were cut at {MAX_OUTPUT_CHARACTERS:,} characters")
            text = text[:MAX_OUTPUT_CHARACTERS].rsplit("\n", 1)[0]
        yield text if is_markdown else _fenced(text, "")


def _shown(output: dict[str, Any]) -> tuple[str, bool]:
    data = output.get("data", {})
    if "text/markdown" in data:
        return _text(data["text/markdown"]), True
    builder = Builder()
    html.write(builder, _text(data.get("text/html", "")))
    if page := builder.finish(infer=False).text:
        return page, True
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}", False
    text = _COLOUR.sub("", _text(output.get("text") or data.get("text/plain", "")))
    # A progress bar draws over its own line.
    text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return "" if _PLACEHOLDER.fullmatch(text) else text, False


def _fenced(code: str, language: str) -> str:
    builder = Builder()
    builder.code(code, language)
    return builder.finish(infer=False).text


def _text(source: str | list[str]) -> str:
    return "".join(source).replace("\r\n", "\n")
