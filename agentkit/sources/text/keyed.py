"""JSON, YAML, TOML and XML: each value on a line with its key path, under its object's heading."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.decoding import read_with_notes, whole_characters
from agentkit.sources.common.limits import MAX_NESTING, MEGABYTE, check_length
from agentkit.sources.common.packages import Element, parse_xml
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.formats import file_type

MAX_KEYED_BYTES = 20 * MEGABYTE
MAX_VALUES = 500_000
_TOO_DEEP = f"its values are nested past the limit of {MAX_NESTING}"
_NAMING_KEYS = ("name", "id", "title", "key", "@name", "@id")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Value(NamedTuple):
    """As it is written, so that 1.10 and `no` stay what they are."""

    text: str
    line: int = 0


def read(path: Path, options: Options) -> Parsed:
    if path.stat().st_size > MAX_KEYED_BYTES:
        raise SourceError(f"it is over the limit of {MAX_KEYED_BYTES // MEGABYTE} MB for its type")
    writer, kind = _Writer(), file_type(path)
    if kind == ".xml":
        root = parse_xml(path.read_bytes().lstrip())
        tree = {etree.QName(root).localname: root}
    else:
        text, notes = read_with_notes(path, options.encoding)
        writer.builder.notes += notes
        try:
            tree = _load(text, kind)
        except RecursionError:
            raise SourceError(_TOO_DEEP) from None
    writer.write(tree, "", 0)
    return replace(writer.builder.finish(infer=False), title=path.name)


def _load(text: str, kind: str) -> Any:
    if kind == ".json":
        return json.loads(text, parse_float=str, parse_int=str, strict=False)
    if kind == ".toml":
        return tomllib.loads(text, parse_float=str)
    depth = 0
    for event in yaml.parse(text, _LOADER):  # Composing recurses in C, where nothing would stop it.
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING:
            raise SourceError(_TOO_DEEP)
    documents = list(yaml.compose_all(text, _LOADER))
    return documents[0] if len(documents) == 1 else documents


class _Writer:
    def __init__(self) -> None:
        self.builder = Builder()
        self._count = 0

    def write(self, node: Any, path: str, depth: int) -> None:
        """An object's own values come first, so that they stand under its heading."""
        if depth > MAX_NESTING:
            raise SourceError(_TOO_DEEP)
        opened = self._opened(node)
        if isinstance(opened, _Value):
            self.builder.paragraph(whole_characters(opened.text), line=opened.line)
            return
        members = [(key, child, self._opened(child)) for key, child in opened]
        values = {key: value for key, _, value in members if isinstance(value, _Value)}
        if values and path:
            named = (f" ({values[key].text[:100]})" for key in _NAMING_KEYS if key in values)
            self.builder.heading(whole_characters(path + next(named, "")), 1)
        for key, value in values.items():
            line = f"{_below(path, key)}: {value.text}"
            self.builder.paragraph(whole_characters(line), line=value.line)
        for key, child, content in members:
            if not isinstance(content, _Value):
                self.write(child, _below(path, key), depth + 1)

    def _opened(self, node: Any) -> _Value | list[tuple[str | int, Any]]:
        """A list of plain values is one value."""
        opened = _open(node)
        self._count += 1 if isinstance(opened, _Value) else len(opened)
        if self._count > 3 * MAX_VALUES:  # Each is counted when its parent is opened, and itself.
            raise SourceError(f"it holds more than the limit of {MAX_VALUES:,} values")
        if isinstance(opened, _Value) or not opened or not isinstance(opened[0][0], int):
            return opened
        items = []
        for _, child in opened:
            if not isinstance(item := _open(child), _Value):
                return opened
            items.append(item)
        check_length(sum(len(item.text) for item in items))
        return _Value(", ".join(item.text for item in items), items[0].line)


def _open(node: Any) -> _Value | list[tuple[str | int, Any]]:
    """A node of any of the four formats: its value, or its children by key or by position."""
    if isinstance(node, _Value):
        return node
    if isinstance(node, yaml.ScalarNode):
        return _Value(node.value, node.start_mark.line + 1)
    if isinstance(node, yaml.MappingNode):
        return list(_merged(node).items())
    if isinstance(node, yaml.SequenceNode | list):
        return list(enumerate(node if isinstance(node, list) else node.value))
    if isinstance(node, Element):
        return _open_element(node)
    if isinstance(node, dict):
        return list(node.items())
    return _Value(json.dumps(node) if node is None or isinstance(node, bool) else str(node))


def _merged(node: yaml.MappingNode) -> dict[str | int, Any]:
    """With the entries that `<<` brings in, unless the mapping has its own."""
    entries: dict[str | int, Any] = {}
    pending, seen = [node], {id(node)}
    while pending:
        for key, value in pending.pop(0).value:
            if key.value != "<<":
                entries.setdefault(key.value if isinstance(key.value, str) else "?", value)
                continue
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if isinstance(other, yaml.MappingNode) and id(other) not in seen:
                    seen.add(id(other))
                    pending.append(other)
    return entries


def _open_element(element: Element) -> _Value | list[tuple[str | int, Any]]:
    line = element.sourceline or 0
    members: dict[str | int, Any] = {
        f"@{etree.QName(name).localname}": _Value(value, line) for name, value in element.items()
    }
    # Text among children is prose with inline markup.
    if not len(element) or any(
        (t or "").strip() for t in (element.text, *(c.tail for c in element))
    ):
        text = _Value("".join(element.itertext()).strip(), line)
        return [*members.items(), *[("", text)] * bool(text.text)] if members else text
    for child in element:
        members.setdefault(etree.QName(child).localname, []).append(child)
    return [
        (key, held[0] if isinstance(held, list) and len(held) == 1 else held)
        for key, held in members.items()
    ]


def _below(path: str, key: str | int) -> str:
    if isinstance(key, int):
        return f"{path}[{key}]"
    return f"{path}.{key}" if path and key else path or key
