"""MDX: Markdown, less the imports and comments that its page does not show."""

import re
from dataclasses import replace
from pathlib import Path

from agentkit.sources.common.decoding import read_with_notes
from agentkit.sources.common.options import Options
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.text.plain import parse_text

# Code is matched first, to be skipped.
_CODE_OR_SCRIPT = re.compile(
    r"""^[ \t]*(?P<fence>`{3,}|~{3,}).*?(?:^[ \t]*(?P=fence)|\Z) | `[^`\n]+`
      | (?P<script>\{/\*(?:(?!\{/\*).)*?\*/\}
          | ^(?:import[ ](?=[{*'"]|[^\n]*[ ]from[ ]['"])|export[ ](?:const|let|default|function)\b)
            .*?(?=\n[ \t]*\n|\n\#|\Z)
          | ^[ \t]*</?[A-Z][\w.]*[ ]*/?>[ \t]*$)
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


def read(path: Path, options: Options) -> Parsed:
    text, notes = read_with_notes(path, options.encoding)
    shown = _CODE_OR_SCRIPT.sub(
        lambda found: "\n" * found[0].count("\n") if found["script"] else found[0], text
    )
    parsed = parse_text(shown, markdown=True)
    return replace(parsed, notes=(*notes, *parsed.notes))
