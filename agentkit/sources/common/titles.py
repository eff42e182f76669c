"""What a person would call a document or a section."""

import re
from collections.abc import Sequence

from agentkit.sources.common.blocks import Block
from agentkit.sources.common.kinds import Kind
from agentkit.sources.common.limits import MAX_SENTENCE
from agentkit.sources.common.sentences import is_finished

# Stamps, reference numbers and instructions that stand above a title, and programs' defaults.
_BOILERPLATE = re.compile(
    r"\W*(?:(?:strictly |private (?:and|&) )?confidential|draft|execution (?:copy|version)"
    r"|(?:table of )?contents|(?-i:UNITED STATES)|.{0,14}securities and exchange commission.*"
    r"|washington,? d\.?c\.? \d+"
    r"|(?:untitled|new|word|powerpoint) ?(?:document|page|presentation)?|document ?\d*|title"
    r"|(?:exhibit|ex|page|slide|version|rev)[-. ]+[\d(][\w(). ]{0,12}|.{0,40}\blogo)\W*"
    r"|(?:file |our |your |document |doc\.? )?(?:ref(?:erence)?|no|number|id)\b(?: no)?\.? ?[:#].*"
    r"|please \w+ .{30,}|microsoft \w+ - .*|.*\.(?:docx?|pptx?|xlsx?|html?|pdf|rtf)",
    re.IGNORECASE,
)
_DAY, _MONTH = r"\d\d?(?:st|nd|rd|th|er|\.)?", r"[^\W\d]{3,10}\.?"
# It may follow a place, a weekday or "Date:".
_DATELINE = re.compile(
    r"(?:[^\W\d][\w.-]*(?: \w+)?[,:] (?:den |le )?|dated? |\w+day )?"
    rf"(?:(?:{_DAY} (?:of |de )?{_MONTH}(?: de)?|{_MONTH} {_DAY}),? \d{{4}}"
    r"|\d{1,4}[-./]\d\d?[-./]\d{2,4})",
    re.IGNORECASE,
)
_MARKUP = re.compile(
    r"^#+ | #+$|\{#[\w-]+\}|</?(?:a|b|br|em|i|img|span|strong|sup)\b[^<>]*>|\*\*|`"
    r"|\[?!\[[^\[\]]*\]\([^()]*\)(?:\]\([^()]*\))?|\[(?P<link>[^\[\]]*)\]\([^()]*\)"
    r"|\\(?P<escaped>[^\w\s])"
)
_OPENING_BLOCKS, _LONGEST_NAME = 8, 100


def heading_words(heading: str) -> str:
    """A heading without its Markdown."""
    plain = _MARKUP.sub(lambda mark: mark["link"] or mark["escaped"] or "", heading)
    return " ".join(plain.strip("*_ ").split())


def is_boilerplate(title: str) -> bool:
    """Whether a line, or a title in a file's properties, says nothing of the document."""
    return _BOILERPLATE.fullmatch(title) is not None


def is_dateline(line: str) -> bool:
    """Whether a line is only a date, as at the head of a letter."""
    return _DATELINE.fullmatch(line) is not None


def find_title(text: str, blocks: Sequence[Block]) -> str:
    """The heading that a document opens with, once stamps and the like are passed, or nothing."""
    if blocks and text.startswith("# ", blocks[0].start):
        title = heading_words(text[blocks[0].start : blocks[0].end][:MAX_SENTENCE])
        if not is_boilerplate(title):
            return title
    opening = blocks[:_OPENING_BLOCKS]
    named = [
        (block, heading_words(text[block.start : block.end][:MAX_SENTENCE]))
        if block.kind == Kind.HEADING or block.end - block.start <= _LONGEST_NAME
        else (block, "…")
        for block in opening
    ]
    lines = [(block, line) for block, line in named if line and not is_boilerplate(line)]
    # Below a letterhead: "MUTUAL AGREEMENT", and then "This Mutual Agreement is made ...".
    said = " ".join(text[one.start : one.start + 2 * _LONGEST_NAME] for one in opening).casefold()
    for block, line in lines[:4]:
        if " " in line and _is_name(block, line) and f"this {line.casefold()}" in said:
            return line
    for place, (block, line) in enumerate(lines[:3]):
        if block.kind == Kind.HEADING and block.level == 1:
            return line
        opens = block is blocks[0]
        if not place and (block.kind == Kind.HEADING if opens else _is_name(block, line)):
            return line
    return ""


def _is_name(block: Block, line: str) -> bool:
    if block.marker or len(line) > _LONGEST_NAME or is_finished(line) or not line[0].isupper():
        return False
    if is_dateline(line):
        return False
    capitalised = all(word[0].isupper() for word in line.split() if len(word) > 4)
    return capitalised and block.kind in (Kind.HEADING, Kind.PROSE)
