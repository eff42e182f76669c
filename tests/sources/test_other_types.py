"""OpenDocument, RTF, EPUB, old Office files, notebooks, markup, code and keyed data."""

import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pytest

from agentkit.errors import SourceError
from agentkit.sources import Kind, read_file
from agentkit.sources.formats import is_optional, is_supported
from agentkit.sources.office.libreoffice import CONVERTED, convert, find_libreoffice
from tests.support.indexing import write
from tests.support.parsing import find, sentences, texts


@pytest.fixture
def read(tmp_path):
    def parsed(name, content, **options):
        found = read_file(write(tmp_path, {name: content}) / name, **options)
        sentences(found)
        return found

    return parsed


def zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def odf(kind, body):
    prefixes = "office", "style", "text", "table", "draw", "presentation"
    names = " ".join(f'xmlns:{p}="urn:oasis:names:tc:opendocument:xmlns:{p}:1.0"' for p in prefixes)
    looks = {
        "struck": 'style:text-line-through-style="solid"',
        "hidden": 'text:display="none"',
        "raised": 'style:text-position="super 58%"',
        "unshown": 'table:display="false" presentation:visibility="hidden"',
    }
    styles = "".join(
        f'<style:style style:name="{name}"><style:text-properties {look}/></style:style>'
        for name, look in looks.items()
    )
    level = '<text:list-level-style-number text:level="{0}" text:display-levels="{0}" '
    level += 'style:num-format="1" style:num-suffix="."/>'
    styles += (
        f'<text:list-style style:name="n">{level.format(1)}{level.format(2)}</text:list-style>'
    )
    content = f"<office:automatic-styles>{styles}</office:automatic-styles>"
    content += f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return zipped(
        {"content.xml": f"<office:document-content {names}>{content}</office:document-content>"}
    )


def odf_row(*cells, own=""):
    filled = "".join(f"<table:table-cell><text:p>{c}</text:p></table:table-cell>" for c in cells)
    padding = '<table:table-cell table:number-columns-repeated="16000"/>'
    return f"<table:table-row {own}>{filled}{padding}</table:table-row>"


def test_an_opendocument_text(read):
    def item(text, more=""):
        return f"<text:list-item><text:p>{text}</text:p>{more}</text:list-item>"

    body = f"""<text:tracked-changes><text:deletion><text:p>Old.</text:p></text:deletion>
    </text:tracked-changes><text:h text:outline-level="1">Rent</text:h>
    <text:p>It is<text:s/><text:span text:style-name="struck">900</text:span>10<text:span
     text:style-name="raised">3</text:span><text:span text:style-name="hidden">7</text:span
     ><office:annotation><text:p>Too low</text:p></office:annotation> euros<text:note
     ><text:note-citation>1</text:note-citation><text:note-body><text:p>Net.</text:p
     ></text:note-body></text:note>.</text:p>
    <text:list text:style-name="n">{item("Pay", f"<text:list>{item('Monthly')}</text:list>")}
    </text:list><text:list text:style-name="n" text:continue-numbering="true">{item("Clean")}
    </text:list><table:table>{odf_row("Item", "Due", "Cost")}{odf_row("Roof", "", 70)}</table:table>
    """
    parsed = read("lease.odt", odf("text", body))
    assert parsed.text.splitlines() == [
        *("Rent", "It is 10^3 euros[1].", "1. Pay", "1.1. Monthly", "2. Clean"),
        *("| Item | Due | Cost |", "| Roof | | 70 |", "[1] Net."),
    ]
    assert parsed.notes == ("left out: 1 comment, 2 struck-out passages, 1 hidden passage",)


def test_an_opendocument_s_equations_charts_and_footers(read):
    frame = '<frame><object href="./{}"/></frame>'.format
    row = ("<table-row>" + "<table-cell><p>{}</p></table-cell>" * 2 + "</table-row>").format
    chart = "<title><p>Sales</p></title><axis axis-type='date'/>"
    chart += f"<table>{row('', 'Units')}{row(45292, 5)}{row(45323, 'NaN')}</table>"
    parts = {
        "content.xml": f"<c><body><p>It is {frame(1)}.{frame(2)}{frame(3)}</p></body></c>",
        "styles.xml": "<s><master-styles><p>Acme Ltd</p><p>Page 1</p></master-styles></s>",
        "1/content.xml": "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>",
        "2/content.xml": f"<c><body><chart>{chart}</chart></body></c>",
    }
    parsed = read("a.odt", zipped(parts))
    rows = ["| | Units |", "| 2024-01-01 | 5 |", "| 2024-02-01 | |"]
    assert texts(parsed) == ["It is 1/2.", "Sales", *rows, "Acme Ltd"]
    assert parsed.notes == ("left out: 1 embedded file",)


def test_opendocument_sheets_and_slides(read):
    rows = odf_row("Item", "Cost") + odf_row("Old", 1, own='table:visibility="collapse"')
    rows += odf_row("Roof", 70) + odf_row(own='table:number-rows-repeated="1048000"')
    unshown = f'<table:table table:style-name="unshown">{odf_row("Secret")}</table:table>'
    book = odf("spreadsheet", f'<table:table table:name="Costs">{rows}</table:table>{unshown}')
    parsed = read("costs.ods", book)
    assert texts(parsed) == ["Costs", "| Item | Cost |", "| Roof | 70 |"]
    assert find(parsed, "Roof").line == 3
    assert {"| Old | 1 |", "| Secret |"} <= set(texts(read("costs.ods", book, hidden=True)))

    slide = """<draw:page draw:style-name="{0}"><draw:frame><text:p>On {0}.</text:p></draw:frame>
    <draw:frame presentation:class="title"><text:p>Plan</text:p></draw:frame></draw:page>"""
    parsed = read("deck.odp", odf("presentation", slide.format("unshown") + slide.format("two")))
    assert [(each.text, each.page) for each in sentences(parsed)] == [("Plan", 2), ("On two.", 2)]


def test_rtf(read):
    row = r"\trowd\cellx1000\cellx2000\pard\intbl {}\cell {}\cell\row "
    rtf = r"{\rtf1\ansi\ansicpg1252\pard Caf\'e9 \u8364? {\strike 9}{\deleted 8}{\v 7}10{\super 3}"
    rtf += r" in C:\\v.\par " + row.format("Item", "Cost") + row.format("Roof", 70) + "}"
    lines = ["Café € 10^3 in C:\\v.", "| Item | Cost |", "| Roof | 70 |"]
    assert read("lease.rtf", rtf).text.splitlines() == lines
    margins = r"{\rtf1{\header{\b Acme}}{\footer Page {\field{\*\fldinst PAGE}}}Rent.}"
    assert read("lease.rtf", margins).notes == ("left out: 1 running header",)


BOOK = {
    "META-INF/container.xml": '<container><rootfile full-path="a/book.opf"/></container>',
    "a/book.opf": """<package><title>Handbook</title><spine><itemref idref="2"/><itemref idref="1"/>
        </spine><item id="1" href="last%20one.xhtml" media-type="application/xhtml+xml"/>
        <item id="2" href="../first.xhtml" media-type="application/xhtml+xml"/></package>""",
    "a/last one.xhtml": "<html><head><title/></head><body><h1>Leave</h1><p>It is 25 days.</p>",
    "a/book.css": ".old { text-decoration: line-through }",
    "first.xhtml": '<link href="a/book.css"/><h1>Pay</h1>Caf\xe9 <i class="old">not </i>paid.',
}


def test_an_epub_is_read_in_the_order_of_its_spine(read):
    parsed = read("book.epub", zipped(BOOK))
    assert (parsed.title, texts(parsed)) == (
        "Handbook",
        ["Pay", "Café paid.", "Leave", "It is 25 days."],
    )


@pytest.mark.skipif(not find_libreoffice(), reason="needs LibreOffice")
def test_an_old_office_file_is_read_as_a_new_one(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Item", "Cost"])
    book.active.append(["Roof", 70])
    book.save(tmp_path / "new.xlsx")
    with convert(tmp_path / "new.xlsx", "xls") as folder:
        parsed = read("old.XLS", Path(folder, f"{CONVERTED}.xls").read_bytes())
    assert (parsed.title, find(parsed, "| Roof | 70 |").line) == ("old", 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.xlsx", "old.XLS"]
    with pytest.raises(SourceError, match="damaged"):
        read("broken.doc", bytes(range(256)))


def test_without_libreoffice_old_office_files_are_passed_over(read, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *arguments, **options: None)
    assert not is_supported(Path("old.doc"))
    with pytest.raises(SourceError, match=r"needs LibreOffice.*save it as \.docx"):
        read("old.doc", b"")


@pytest.mark.parametrize(
    "export",
    [
        "{\\rtf1 Rent is due.}",
        "\ufeff<html><p>Rent is due.",
        "Subject: Export\nMIME-Version: 1.0\nContent-Type: text/html\n\n<p>Rent is due.",
    ],
)
def test_an_export_that_only_has_an_old_suffix(read, export):
    assert read("export.doc", export).text == "Rent is due."


def test_a_notebook(read):
    frame = "<table><tr><th>Model<th>Score<tr><td>Base<td>0.91</table>"
    outputs = [
        {"text": ["\x1b[1m10%\r100%\x1b[0m\n"]},
        {"data": {"text/html": frame, "text/plain": "Model Score"}},
        {"data": {"image/png": "AAAA", "text/plain": ["<Figure size 640x480 with 1 Axes>"]}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Trial\n", "It ran twice."]},
        {"cell_type": "code", "source": "# Not a heading\nfit()", "outputs": outputs},
    ]
    notebook = {"cells": cells, "metadata": {"language_info": {"name": "python"}}}
    parsed = read("trial.ipynb", json.dumps(notebook))
    assert texts(parsed)[2:4] == ["```python\n# Not a heading\nfit()\n```", "```\n100%\n```"]
    assert sentences(parsed)[-1][:4] == (
        "| Base | 0.91 |",
        Kind.TABLE_ROW,
        "# Trial",
        "| Model | Score |",
    )


def test_mdx_and_a_bare_readme_are_markdown(read):
    page = (
        "---\ntags: [a]\n---\nimport {\n  Tabs } from 'x'\n\n# Use\n\n<Tabs>\n{/* Old. */}\nRun it."
    )
    parsed = read("page.mdx", page + "\n</Tabs>\n\n```js\nimport a from 'b'\n```")
    assert texts(parsed)[1:] == ["# Use", "Run it.", "```js\nimport a from 'b'\n```"]
    assert (find(parsed, "Run").line, parsed.facts) == (11, {"front:tags": ["a"]})
    assert find(read("README", "Tool\n====\n\nIt sorts."), "sorts").heading == "Tool"


def test_asciidoc(read):
    page = """= Guide
:product: Atlas

== Limits
// Not shown.
ifdef::draft[]
Draft only.
endif::[]
{product} takes [.line-through]#9#10 https://example.com[files].

. Stop
. Start

[source,sh]
----
= not a heading
----

[cols="1,2,1"]
|===
|Plan |Region |Seats

.2+|Team
|EU
|5

|US |7
|===
"""
    parsed = read("guide.adoc", page)
    assert (parsed.title, parsed.facts) == ("Guide", {"front:product": ["Atlas"]})
    assert find(parsed, "takes").text.split() == ["Atlas", "takes", "10", "files."]
    assert find(parsed, "takes")[2:] == ("## Limits", None, 0, 9)
    assert find(parsed, "2. Start").kind == Kind.LIST_ITEM
    assert find(parsed, "not a heading").kind == Kind.CODE
    assert find(parsed, "| Team | US | 7 |")[3:] == ("| Plan | Region | Seats |", 0, 27)
    assert not any(word in parsed.text for word in ("Draft", "shown"))


def test_code_and_logs_keep_their_text_and_lines(read):
    code = "import os\n\n\ndef rent():\n    return 900  # a month\n"
    assert read("rent.py", code).text == code
    assert find(read("rent.py", code), "900")[::5] == ("def rent():\n    return 900  # a month", 4)
    log = read("app.log.1", "10:01 started\n10:02 failed\n  at main\n10:03 stopped\n")
    assert [each.line for each in sentences(log)] == [1, 2, 4]
    for name in ("a.py", "a.log", "a.JSON", "a.yml", "a.toml", "a.xml", "Dockerfile"):
        assert is_optional(Path(name)) and not is_supported(Path(name))


KEYED = {
    "a.json": '{"app": {"db": [{"name": "main", "version": 1.10}, {"name": "b"}], "on": "no"}}',
    "a.yaml": "base: &b {version: 1.10}\napp:\n  db:\n  - {<<: *b, name: main}"
    "\n  - name: b\n  on: no",
    "a.toml": '[app]\non = "no"\n[[app.db]]\nname = "main"\nversion = 1.10\n[[app.db]]\nname = "b"',
    "a.xml": '<app xmlns="x"><db name="main"><version>1.10</version></db>'
    '<db id="b"/><on>no</on></app>',
}


@pytest.mark.parametrize("name", KEYED)
def test_a_value_stands_with_its_key_path(read, name):
    parsed = read(name, KEYED[name])
    assert find(parsed, "app.db[0].version: 1.10").heading == "app.db[0] (main)"
    assert find(parsed, "app.on: no").heading == "app"


ALIASES = "a0: &a0 {k: v}\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"a": 1,}', "line 1"),
        ("a.json", "[" * 5000, "nested past"),
        ("a.yaml", "[" * 500, "nested past"),
        ("a.yaml", "a: &a {b: *a}", "nested past"),
        ("a.yaml", ALIASES, "more than the limit"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "a.xml">]><a>&e;</a>', "cannot be read"),
        ("a.ipynb", '{"worksheets": []}', "format 4"),
        ("a.rtf", "Plain words.", "not RTF"),
        ("a.odt", zipped({"META-INF/manifest.xml": "<encryption-data/>"}), "locked"),
        (
            "a.ods",
            odf(
                "spreadsheet",
                "<table:table>"
                + odf_row(1, own='table:number-rows-repeated="999999999"')
                + "</table:table>",
            ),
            "limit of",
        ),
        ("a.epub", zipped({"mimetype": ""}), "container.xml is missing"),
        (
            "a.epub",
            zipped({**BOOK, "META-INF/encryption.xml": '<CipherReference URI="first.xhtml"/>'}),
            "DRM",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_what_cannot_be_read_is_named(read, monkeypatch, name, content, message):
    monkeypatch.setattr("agentkit.sources.text.keyed.MAX_VALUES", 2000)
    with pytest.raises(SourceError, match=message):
        read(name, content)


def test_no_line_of_asciidoc_is_lost_without_a_note(read):
    kept = [
        "[1] Returns are free, see https://example.com[the policy]",
        "[see the appendix]",
        "Take care\n:warning: it is hot",
        "[quote, Ana Roe]\nKeep it short.",
        "Old heading\n-----------\n\nIts prose.",
        "[separator=;]\n|===\nLoose words\n;Plan ;Seats\n;Team ;5\n|===",
        '[cols="1,2",options="header"]\n[[anchor]]\nifdef::draft[]\nDraft only.\nendif::[]',
    ]
    parsed = read("a.adoc", "\n\n".join(["= Notes", *kept]))
    for words in ("free, see the policy", "appendix", "it is hot", "Ana Roe", "Loose", "| Team |"):
        assert words in parsed.text
    assert find(parsed, "Its prose").heading == "Old heading"
    assert "cols" not in parsed.text and "anchor" not in parsed.text
    assert parsed.notes == ("left out: 1 switched-off line",)
