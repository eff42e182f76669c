"""The parts of a Markdown file that are not its body: front matter, comments, struck-out text."""

import re
import tomllib
from collections import Counter
from typing import Any

from agentkit.results.facts import front_facts
from agentkit.sources.common.unseen import HIDDEN, STRUCK

# Stands for each character that is left out. It is white space, but no indentation.
BLANK = "\x1f"

_FRONT_MATTER = re.compile(
    r"(?P<rule>---|\+\+\+)[ \t]*\r?\n(?=\w[\w-]*(?::| ?=))"
    r"(?P<fields>(?:.*\n){1,200}?)(?P=rule)[ \t]*(?:\r?\n|\Z)"
)
_TITLE_FIELD = re.compile(r"^title(?::| ?=)[ \t]*(\S.*)", re.MULTILINE | re.IGNORECASE)
_MAY_HIDE = re.compile(r"<!--|~~[^~]|</(?:del|s|strike|span|div|p)>|\]: (?:#|<>)")
# Code is matched first, to be skipped. Only a comment that opens its line may span paragraphs.
_CODE_OR_UNSEEN = re.compile(
    r"""(?:^|(?=[`\\<~]))(?:
        ^[ \t>]*(?P<fence>`{3,}(?![^\n]*`)|~{3,}(?![^\n]*~)).*?(?:^[ \t>]*(?P=fence)|\Z)
      | (?P<item>^[ \t]*(?:[-*+]|\d+[.)]|\#+)[ ]+(?:\[[ xX]\][ ]+)?~~[^~\n]+~~[ \t]*(?=\r?$))
      | ``[^\n]{1,500}?`` | `[^`\n]+` | \\[<~] | ^(?:[ ]{4}|\t)[ \t]*<
      | (?P<hidden>^[ ]{0,3}<!--(?:(?!<!--).)*?--> | <!--(?:(?!<!--|\n\s*\n).)*?-->
          | ^\[[\w/]*\]:[ ](?:\#|<>)[ ][^\n]*
          | <(?P<box>span|div|p)\b[^<>]*(?:[ ]hidden(?=[ =>])|display:[ ]?none)[^<>]*>
            (?:(?!<(?P=box)\b).)*?</(?P=box)>)
      | (?P<struck>(?<!~)~~(?![\s~])(?:(?!~~|\n\s*\n).)+(?<!\s)~~(?!~)
          | <(?P<tag>del|s|strike)>(?:(?!<(?P=tag)>).)*?</(?P=tag)>
          | <span\b[^<>]*line-through[^<>]*>(?:(?!<span\b).)*?</span>)
    )""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
# MDX's imports, exports, comments and bare components. Again, code is matched first.
_CODE_OR_SCRIPT = re.compile(
    r"""^[ \t]*(?P<fence>`{3,}|~{3,}).*?(?:^[ \t]*(?P=fence)|\Z) | `[^`\n]+`
      | (?P<script>\{/\*(?:(?!\{/\*).)*?\*/\}
          | ^(?:import[ ](?=[{*'"]|[^\n]*[ ]from[ ]['"])|export[ ](?:const|let|default|function)\b)
            .*?(?=\n[ \t]*\n|\n\#|\Z)
          | ^[ \t]*</?[A-Z][\w.]*[ ]*/?>[ \t]*$)
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


def without_scripts(mdx: str) -> str:
    """MDX as the Markdown that its page shows, on the same lines."""
    return _CODE_OR_SCRIPT.sub(lambda at: "\n" * at[0].count("\n") if at["script"] else at[0], mdx)


def front_matter(text: str) -> re.Match[str] | None:
    """The YAML or TOML header that a file may open with."""
    return _FRONT_MATTER.match(text)


def front_title(header: re.Match[str]) -> str:
    # Not from the parsed fields, since a colon in a title often makes them invalid.
    field = _TITLE_FIELD.search(header["fields"])
    return field[1].strip().strip("\"'") if field else ""


def header_facts(header: re.Match[str]) -> dict[str, Any]:
    """The fields as facts for filters; none if they are not valid."""
    import yaml

    load = yaml.safe_load if header["rule"] == "---" else tomllib.loads
    try:
        fields = load(header["fields"])
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    return front_facts(fields) if isinstance(fields, dict) else {}


def blank_unseen(text: str, left_out: Counter[str]) -> str:
    """The text with blanks for what a reader does not see, so that every offset stays the same."""

    def blank(found: re.Match[str]) -> str:
        if not (found["hidden"] or found["struck"] or found["item"]):
            return found[0]
        left_out[HIDDEN if found["hidden"] else STRUCK] += 1
        return re.sub(r"[^\r\n]", BLANK, found[0])

    return _CODE_OR_UNSEEN.sub(blank, text) if _MAY_HIDE.search(text) else text
