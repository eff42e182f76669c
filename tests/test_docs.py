"""The manual's samples run, its commands exist and its links lead somewhere."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

from agentkit.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"^(?P<skip><!-- not run -->\n+)?```python\n(?P<code>.*?)^```", re.M | re.S)
COMMAND = re.compile(rf"\bagentkit ({'|'.join(COMMANDS)})\b((?:\\\n|[^`\n#|&])*)")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_python_samples_run(page, tmp_path, monkeypatch):
    """A page's samples run in order, as one program, beside a copy of examples/."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    text, names = page.read_text("utf-8"), {"__name__": "sample"}
    samples = list(SAMPLE.finditer(text))
    assert len(samples) == text.count("```python"), "An indented sample would go unchecked."
    for sample in samples:
        # Blank lines in front make a traceback's line numbers those of the page.
        padding = "\n" * text.count("\n", 0, sample.start("code"))
        code = compile(padding + sample["code"], page, "exec")
        if not sample["skip"]:
            exec(code, names)


@every_page
def test_commands_take_the_options_shown(page, cli):
    for command, arguments in COMMAND.findall(page.read_text("utf-8")):
        known = re.findall(r"--[\w-]+", cli(*command.split(), "--help").out)
        assert set(re.findall(r"--[\w-]+", arguments)) <= set(known), command + arguments


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.fixture
def results_page():
    return runpy.run_path(str(ROOT / "evals" / "results_page.py"))


def test_the_figures_are_those_saved(results_page):
    written = results_page["written_files"]()
    stale = [path.name for path, text in written.items() if path.read_text("utf-8") != text]
    assert stale == [], "Run `python evals/results_page.py`."
    assert "<!-- /results -->" in written[ROOT / "README.md"]


def test_the_readme_shows_every_set_on_which_the_baseline_leads(results_page):
    evidence = [[name, 50.0, 60.0] for name in results_page["EVIDENCE_ROWS"]]
    evidence += [["lost", 90.0, 80.4], ["won", 70.0, 80.0], ["no-baseline", "", 80.0]]
    pages = [[name, 50.0, 60.0] for name in results_page["PAGE_ROWS"]]
    table = results_page["headline"](
        {
            "evidence": {"columns": ["Set", "Chunk recipe", "agentkit"], "rows": evidence},
            "pages": {"columns": ["Set", "BM25", "hybrid"], "rows": pages},
        }
    )
    assert "| `lost` | Sufficient | 90 | 80 |" in table
    assert "won" not in table and "no-baseline" not in table
