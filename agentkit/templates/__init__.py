"""The HTML templates, which share one style sheet and escape every value."""

from functools import cache
from typing import TYPE_CHECKING

from agentkit.templates.excerpts import is_row, lay_out, lay_out_hit, split_evidence

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: object) -> str:
    """Fill in a template of this folder."""
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("agentkit"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        is_row=is_row, lay_out=lay_out, lay_out_hit=lay_out_hit, split_evidence=split_evidence
    )
    return environment
