import pytest

from agentkit.errors import SourceError
from agentkit.sources import Kind, read_file
from tests.support.parsing import find, texts

PAGE = """<title>Tab title</title><style>p {}</style><nav>Home</nav><!-- remark -->
<p>Rent is <b>&pound;40</b>
 a month.<script>evil()</script> Pay early.<span hidden>unseen</span></p>
<h2>Steps</h2><p>Do this:<ol start=3 type=a><li><p>Lock up.<ul><li>Front door</ul><li>Leave.</ol>
<table><tr><th>Region<th>Year<th>Sales<tr><td rowspan=2>North<td>2024<td>5<tr><td>2025<td>6</table>
<table><tr><td><h3>Layout</h3>Jane<br>Doe</table>"""


def read(tmp_path, markup, encoding="utf-8"):
    (tmp_path / "page.html").write_bytes(markup.encode(encoding))
    return read_file(tmp_path / "page.html")


def test_html_is_read_as_shown(tmp_path):
    parsed = read(tmp_path, PAGE)
    assert parsed.title == "Tab title"
    assert texts(parsed)[:3] == ["Rent is £40 a month.", "Pay early.", "Steps"]
    assert find(parsed, "Front door").lead == "c. Lock up."
    assert find(parsed, "2025")[:2] == ("| North | 2025 | 6 |", Kind.TABLE_ROW)
    assert find(parsed, "2025")[2:4] == ("Steps", "| Region | Year | Sales |")
    assert find(parsed, "Doe")[:3] == ("Doe", Kind.PROSE, "Layout")
    assert find(parsed, "d. Leave.").kind == Kind.LIST_ITEM


def test_a_hidden_cell_takes_no_column(tmp_path):
    parsed = read(tmp_path, "<table><tr><th>Item<th>Price<tr><td>Lamp<td hidden>41<td>7</table>")
    assert parsed.text == "| Item | Price |\n| Lamp | 7 |"


@pytest.mark.parametrize("saved_as", ["cp1251", "utf-8", "utf-16"])
def test_a_declared_encoding_serves_unless_the_file_was_converted(tmp_path, saved_as):
    parsed = read(tmp_path, '<meta charset="windows-1251"><p>Плата сорок рублей.', saved_as)
    assert parsed.text == "Плата сорок рублей."


@pytest.mark.parametrize("depth", [300, 50_000])
def test_deep_nesting_is_refused_not_cut_short(tmp_path, depth):
    assert read(tmp_path, "<div>" * 240 + "Deep.").text == "Deep."
    with pytest.raises(SourceError, match="nested"):
        read(tmp_path, "<div>" * depth + "Deep.")


def test_raised_and_struck_figures_do_not_join_their_neighbours(tmp_path):
    markup = (
        "<p>Pay $4,200<sup><a>1</a></sup> on the 1<sup>st</sup> for 10<sup>-6</sup> m<sup>2</sup>"
    )
    parsed = read(tmp_path, markup + " in <del>May</del><s>20</s>June.")
    assert parsed.text == "Pay $4,200^1 on the 1st for 10^-6 m2 in June."


@pytest.mark.parametrize(
    ("css", "attributes", "note"),
    [
        (".a, .b { DISPLAY : none }", 'class="x b"', "hidden"),
        ("div > p#a { visibility: hidden }", 'id="a"', "hidden"),
        (
            "@media screen { .a { display: none !important } }",
            'class=a style="display:block"',
            "hidden",
        ),
        ("", 'style="font-size:0px"', "hidden"),
        ("", 'style="text-decoration: underline line-through"', "struck-out"),
        (".a { text-decoration-line: line-through }", "class=a", "struck-out"),
        (".a.on { display: block } .a { display: none }", 'class="a on"', None),
        (".a { display: none } @media (min-width: 9em) { .a { display: flex } }", "class=a", None),
        ("@media print { .a { display: none } } /* p { display: none } */", "class=a", None),
        (".a::before, .a:hover, b .a, body { display: none }", "class=a", None),
        ("div { font-size: 0 } p { font-size: 0.9em; opacity: 0.5 }", "", None),
    ],
)
def test_styles_decide_what_is_seen(tmp_path, css, attributes, note):
    parsed = read(tmp_path, f"<style>{css}</style><div>Yes.<p {attributes}>Maybe.</p></div>")
    assert texts(parsed) == ["Yes.", "Maybe."][: 1 if note else 2]
    assert parsed.notes == ((f"left out: 1 {note} passage",) if note else ())


@pytest.mark.parametrize(
    "tasks",
    [
        "<ul><li><input type=checkbox checked disabled> Pay<li><input type=checkbox> Sign</ul>",
        '<ul class="inline-task-list"><li class="checked">Pay<li>Sign</ul>',
        '<ul><li data-checked="true">Pay<li data-checked="false">Sign</ul>',
        '<style>.done{text-decoration:line-through}</style><ul class="to-do-list">'
        '<li><div class="checkbox checkbox-on"></div> <span class="done">Pay</span>'
        '<li><div class="checkbox checkbox-off"></div> <span>Sign</span></ul>',
    ],
)
def test_tasks_keep_their_state(tmp_path, tasks):
    assert texts(read(tmp_path, tasks)) == ["- ☒ Pay", "- ☐ Sign"]


def test_icons_fields_and_symbol_fonts_are_text(tmp_path):
    parsed = read(
        tmp_path,
        '<table><tr><th>A<th>B<th>C<th>D<tr><td><img class="emoticon emoticon-tick" alt="(tick)">'
        '<td><i class="fa fa-times"></i><td><img alt="Yes"><td><img alt="Photo">Ann</table>'
        '<p>10 <font face="Symbol">m</font>g <select><option>daily<option selected>weekly</select>'
        "</p></body></html><p>And more.",
    )
    assert texts(parsed)[1:] == ["| ✓ | ✗ | Yes | Ann |", "10 µg weekly", "And more."]


@pytest.mark.parametrize(
    ("table", "headers", "rows"),
    [
        (
            "<tr><th rowspan=2>Area<th colspan=2>2024<tr><th>In<th>Out<tr><td>N<td>1<td>2",
            ["| Area | 2024 | 2024 |", "| Area | In | Out |"],
            ["| N | 1 | 2 |"],
        ),
        (
            "<tr><td>Plan<td>Seats<tr><td>Pro<td><table><tr><td>Min<td>2<tr><td>Max<td>9</table>",
            ["| Plan | Seats |"],
            ["| Pro | Min, 2; Max, 9 |"],
        ),
        (
            "<tr><td><td colspan=3>2024<td><td colspan=3>2023"
            "<tr><td>Sales<td>$<td>(5<td>)<td>&nbsp;<td>$<td>6<td>"
            "<tr><td>Tax<td colspan=2>7<td>%<td><td colspan=2>8<td>",
            ["| | 2024 | 2023 |"],
            ["| Sales | $(5) | $6 |", "| Tax | 7% | 8 |"],
        ),
        (
            "<thead><tr><td>A<td>B<tfoot><tr><td>Sum<td>1<tbody><tr><td><s>x</s><td>a|b",
            ["| A | B |"],
            ["| | a\\|b |", "| Sum | 1 |"],
        ),
        ("<tr><th>Born<td>Ely<tr><th>Died<td>Rye", [], ["| Born | Ely |", "| Died | Rye |"]),
    ],
)
def test_tables_keep_their_shape(tmp_path, table, headers, rows):
    parsed = read(tmp_path, f"<table>{table}</table>")
    assert texts(parsed) == headers + rows
    assert parsed.outline.table(0).headers == range(len(headers))


def test_code_keeps_its_lines(tmp_path):
    parsed = read(
        tmp_path, '<p>Run:<pre><code class="language-py">if a:\n  <b>b</b>()<br>c</code></pre>'
    )
    assert find(parsed, "if a")[::3] == ("```py\nif a:\n  b()\nc\n```", "Run:")


def test_a_style_raises_a_figure(tmp_path):
    markup = "<style>.c{vertical-align:super}</style>10<span class=c>1</span><span class=c>2</span>"
    assert read(tmp_path, markup).text == "10^12"


def test_usual_class_names_stand_in_for_a_linked_style_sheet(tmp_path):
    markup = '<p class="hidden">Old.<p class="hidden md:block">Wide.<p><img alt="✅"> Done.'
    assert texts(read(tmp_path, markup)) == ["Old.", "Wide.", "✅ Done."]
    assert texts(read(tmp_path, f"<link rel=stylesheet href=a.css>{markup}"))[0] == "Wide."


@pytest.mark.parametrize(
    "markup",
    [
        '<nav><a href="#a">Open</a></nav><div id="a" hidden>{}</div>',
        '<button onclick="show(\'a\')">Open</button><hr><p id="a" style="display:none">{}',
        '<button aria-expanded="false">Open</button><div hidden>{}</div>',
        '<style>.collapse:not(.show){{display:none}}</style><div class="collapse">{}</div>',
        '<style>.x{{display:none}}</style><button class="accordion">Open</button><p class=x>{}',
        "<style>.x{{display:none}} .i.open .x{{display:block}}</style><p class=i><b class=x>{}",
        "<style>div{{display:none}} :checked + div{{display:block}}</style><input><div>{}</div>",
        '<h3>How long?</h3><div class="faq-answer" style="display:none">{}</div>',
        '<div hidden="until-found">{}</div>',
        '<div x-show="open" style="display:none">{}</div>',
        '<template x-if="open"><p>{}</p></template>',
        '<details><summary>More</summary><div style="display:none">{}</div></details>',
        '<button data-bs-target=".more">More</button><hr><span class="more" hidden>{}</span>',
        '<a data-tab="one">One</a><hr><div id="one" hidden>{}</div>',
        "<dl><dt>How long?<dd hidden>{}<dt>Why?</dl>",
        '<div class="accordion"><div class="title">Refunds</div><div hidden>{}</div></div>',
        "<nav><a>Home</a><p>" + "This prose stands in a menu that was never closed. " * 5 + "{}",
    ],
)
def test_what_a_click_opens_is_read_but_not_what_hides_within_it(tmp_path, markup):
    parsed = read(tmp_path, markup.format("Refunds take 14 days.<span hidden>Or 90.</span>"))
    assert "14 days" in parsed.text and "90" not in parsed.text
    assert parsed.notes == ("left out: 1 hidden passage",)


def test_what_only_stands_beside_a_panel_stays_hidden(tmp_path):
    panel = '<div class="tab-pane"><p><b onclick="buy()">Buy</b></div>'
    assert read(tmp_path, f"{panel}<div hidden>Old price.</div>").text == "Buy"
    assert "90" not in read(tmp_path, "<h2>How long?</h2><p hidden>90 days.<p>14 days.").text


def test_a_tab_is_read_under_its_name(tmp_path):
    tabs = "<button aria-controls=a>Europe</button><button id=b>Asia</button>"
    panels = "<p role=tabpanel id=a>$5<p role=tabpanel aria-labelledby=b hidden>$9"
    assert texts(read(tmp_path, tabs + panels)) == ["Europe Asia", "Europe", "$5", "Asia", "$9"]
    tabs = "<ul><li role=tab>Europe<li role=tab>Asia</ul>"
    panels = "<div><p role=tabpanel>$5<p role=tabpanel hidden>$9</div>"
    assert texts(read(tmp_path, tabs + panels))[2:] == ["Europe", "$5", "Asia", "$9"]


def test_a_footnote_mark_after_a_stop_stays_with_its_sentence(tmp_path):
    parsed = read(tmp_path, "<p>It rose in 2017.<sup>1</sup> Then it fell.<iframe src=a></iframe>")
    assert texts(parsed) == ["It rose in 2017.^1", "Then it fell."]
    assert parsed.notes == ("left out: 1 frame",)


def test_equations_drawings_and_inline_code_stay_whole(tmp_path):
    half = "<mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><mn>2</mn></mfrac>"
    equation = f"<math><msup><mn>10</mn><mn>6</mn></msup><mo>=</mo>{half}<annotation>TeX</math>"
    markup = f"<p>So {equation}.<p><svg><text>Pump</text><text>Tank</text></svg>"
    markup += "<p>Run <code>cp -r . <b>Backup</b>/</code> now. Then rest."
    assert texts(read(tmp_path, markup)) == [
        "So 10^6=(a+1)/2.",
        "Pump Tank",
        "Run cp -r . Backup/ now.",
        "Then rest.",
    ]
