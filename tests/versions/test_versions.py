import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document

import agentkit
from agentkit import Agent, EvidenceRetriever, Index, PageRetriever, create_tools
from agentkit.tools import retriever_tool

BODY = (
    "## Meals\n\nThe daily meal allowance is ${}. Receipts must be kept for every purchase.\n\n"
    "## Hotels\n\nHotels are booked through the travel desk. Staff may keep their loyalty points.\n"
)
QUESTION = "What is the daily meal allowance?"


def policy(amount, cover="", title="Travel Policy"):
    return f"# {title}\n\n{cover}\n\n{BODY.format(amount)}"


def history(*rows):
    return "| Date | Version | Author |\n|---|---|---|\n" + "".join(f"| {row} |\n" for row in rows)


FIRST, SECOND = "12 March 2021 | 1.0 | Ann Lee", "4 May 2024 | 2.0 | Bob Ray"


def indexed(folder, files):
    for name, text in files.items():
        (folder / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "docs" / name).write_text(text)
    index = Index(folder / "index", preset="keyword")
    index.add(folder / "docs", pages=True)
    return index


def newer(index):
    return {hit.document: hit.newer for hit in index.search(QUESTION, k=20) if hit.newer}


@pytest.mark.parametrize(
    ("old", "old_text", "new", "new_text"),
    [
        ("travel_v9.md", policy(40), "travel_v10.md", policy(55)),
        ("guide-1.0.md", "Meal allowance: $40 daily.", "guide-3.0.md", policy(55, "Version 3.0")),
        ("a/travel.md", policy(40, "Revision B"), "b/travel.md", policy(55, "Revision C")),
        ("Archive/travel.md", policy(40), "travel.md", policy(55)),
        ("travel (old).md", policy(40), "travel.md", policy(55)),
        ("travel-2021.md", policy(40), "travel-2023.md", policy(55)),
        ("2021/travel.md", policy(40), "2023/travel.md", policy(55)),
        ("travel.md", policy(40, "Status: superseded"), "travel-final.md", policy(55)),
        (
            "travel.md",
            policy(40, history(FIRST)),
            "travel (1).md",
            policy(55, history(FIRST, SECOND)),
        ),
        ("a.md", policy(40, history(FIRST)), "b.md", policy(55, history(SECOND))),
        ("a.md", policy(40, "| Version | 1.0 |"), "b.md", policy(55, "| Version | 2.0 |")),
        ("a.md", policy(40, "Published May 2021"), "b.md", policy(55, "Last reviewed: 3 May 2024")),
        ("travel_final.md", policy(40), "travel_final_v2.md", policy(55)),
        ("travel.md", policy(40), "travel (revised).md", policy(55)),
        ("TravelV1.md", policy(40), "TravelV2.md", policy(55, "Archived claims are kept.")),
        ("20210312_travel.md", policy(40), "travel_May2024.md", policy(55)),
        ("report DRAFT.md", policy(40, title="Report"), "report.md", policy(55, title="Report")),
        ("travel DRAFT.md", policy(40), "travel.md", policy(55)),
        (
            "scan0042.md",
            policy(40, "Effective 1 May 2021. Approved by Finance Office."),
            "export.md",
            policy(55, "Effective 1 May 2023. Approved by Audit Board."),
        ),
        (
            "a.md",
            "---\nversion: 1\n---\n" + policy(40),
            "b.md",
            "---\nversion: 2\n---\n" + policy(55),
        ),
    ],
)
def test_the_later_version_leads_and_the_earlier_names_it(tmp_path, old, old_text, new, new_text):
    index = indexed(tmp_path, {old: old_text, new: new_text})
    assert index.search(QUESTION, k=1)[0].document == new
    assert index.search_pages(QUESTION, k=1)[0].document == new
    assert newer(index) == {old: new}


def lease(tenant, year, form):
    cover = f"Version {form}. Effective 1 May {year}. The tenant is {tenant}."
    return policy(year % 100, cover, "Lease")


@pytest.mark.parametrize(
    "files",
    [
        {"lease-3.md": lease("Acme Ltd", 2021, 1), "lease-4.md": lease("Globex Ltd", 2023, 2)},
        {"a/lease-v1.md": lease("Acme", 2021, 1), "b/lease-v2.md": lease("Globex", 2023, 2)},
        {"a/lease.md": lease("in Unit 4", 2021, 1), "b/lease.md": lease("in Unit 7", 2023, 1)},
        {f"report-{year}.md": policy(year, title="Annual Report") for year in (2021, 2022)},
        {"archive/report-2021.md": policy(1, title="R"), "report-2022.md": policy(2, title="R")},
        {f"notes-v{n}.md": policy(n, title="Release notes") for n in (1, 2)},
        {f"exhibit-10.{n}.md": policy(n, title="Exhibit") for n in (1, 2)},
        {"travel-uk.md": policy(1, "Effective 2021"), "travel-us.md": policy(2, "Effective 2023")},
        {"uk/travel.md": policy(1, "Version 1"), "us/travel.md": policy(2, "Version 2")},
        {"travel-uk-v1.md": policy(1), "travel-us-v2.md": policy(2)},
        {"travel 01.02.2024.md": policy(1), "travel 02.01.2024.md": policy(2)},
        {"Acme/deal-v1.md": policy(1, title="Deal"), "Globex/deal-v2.md": policy(2, title="Deal")},
        {"archive/smith.md": policy(1, title="Lease"), "jones.md": policy(2, title="Lease")},
        {"archive/FY22.md": policy(1, title="Accounts"), "FY23.md": policy(2, title="Accounts")},
        {f"{n}.md": policy(n, title="Monetary Policy Report") for n in (2022, 2023)},
        {f"statement-2024-0{n}.md": policy(n, f"Updated 2024-0{n}-28", "Bank") for n in (1, 2)},
        {"travel.md": policy(40), "travel-v2.md": policy(55)},
        {
            "travel-v1.md": policy(1, "Effective May 2024"),
            "travel-v2.md": policy(2, "Effective May 2020"),
        },
        {"archive/travel.md": policy(40), "travel.md": policy(40)},
    ],
)
def test_nothing_is_said_of_look_alikes_or_of_an_unclear_order(tmp_path, files):
    assert newer(indexed(tmp_path, files)) == {}


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    years = {1: 2021, 2: 2023, 3: 2025, 4: 2099}
    files = {
        f"travel-v{n}.md": policy(10 * n, f"Version {n}. Effective 1 March {year}.")
        for n, year in years.items()
    }
    files["travel-v1.md"] += "\n## Taxis\n\nTaxis are refunded after midnight.\n"
    files["travel-v5-draft.md"] = policy(50)
    return indexed(tmp_path_factory.mktemp("policies"), files)


@pytest.mark.parametrize(
    ("question", "amount"),
    [
        (QUESTION, 30),
        ("What was the meal allowance in 2024?", 20),
        ("What was the meal allowance on 1 February 2023?", 10),
        ("What is the meal allowance in version 1?", 10),
        ("What was the meal allowance in the previous version?", 20),
        ("What was the meal allowance in the original travel policy?", 10),
        ("What is the meal allowance in the draft?", 50),
        ("What was the meal allowance before March 2025?", 20),
        ("What was the meal allowance previously?", 20),
        ("What is the meal allowance if my flight is changed?", 30),
        ("What is the meal allowance if I previously claimed?", 30),
        ("What is the meal allowance under the prior approval rules?", 30),
    ],
)
def test_the_version_that_is_asked_for_leads(policies, question, amount):
    hits = policies.search(question, k=8)
    assert f"${amount}" in hits[0].passage.text
    assert policies.search(question, k=2) == hits[:2]


def test_page_search_warns_when_only_the_old_version_has_pages(tmp_path):
    index = indexed(tmp_path, {"travel-v1.md": policy(40)})
    index.add([Document(policy(55), id="travel-v2.md")], pages=False)
    assert index.search_pages(QUESTION, k=1)[0].newer == "travel-v2.md"


def test_a_hidden_version_is_never_named(policies):
    visible = {"document": ["travel-v1.md", "travel-v2.md"]}
    hits = policies.search(QUESTION, k=9, filter=visible)
    assert hits[0].document == "travel-v2.md"
    assert {hit.newer for hit in hits} == {None, "travel-v2.md"}


def test_every_view_warns_of_a_repealed_clause(policies, cli):
    question = "When are taxis refunded?"
    [hit] = policies.search(question, k=1)
    assert (hit.document, hit.newer) == ("travel-v1.md", "travel-v3.md")
    tools = {tool.name: tool for tool in create_tools(policies)}
    shown = [
        hit,
        policies.explain(question, k=1),
        agentkit.show_source(policies, hit),
        agentkit.show_pages(policies, [hit]),
        agentkit.match_words(question, hit),
        agentkit.map_sentences(policies, question, hit.document),
    ]
    views = [
        *(each._repr_html_() for each in shown),
        str(shown[1]),
        retriever_tool(PageRetriever(index=policies, k=1)).invoke(question),
        tools["search_each"].invoke({"query": question, "document": hit.document}),
        tools["search_each"].invoke({"find": "taxis", "document": hit.document}),
        tools["outline"].invoke({"document": hit.document}),
        tools["view_page"].invoke({"document": hit.document, "page": 1}),
        tools["list_documents"].invoke({"contains": hit.document}),
        tools["search_evidence"].invoke({"query": question, "document": hit.document}),
        tools["search_pages"].invoke({"query": question, "document": hit.document}),
        EvidenceRetriever(index=policies, k=1).invoke(question)[0].page_content,
        tools["search_evidence"].invoke({"query": question, "k": 1}),
        tools["search_pages"].invoke({"query": question, "k": 1}),
        tools["read_document"].invoke({"document": hit.document}),
        " ".join(Agent(policies).ask(question).notes),
        cli("search", question, "--index", policies.path, "-k", 1).out,
        cli("ask", question, "--index", policies.path).out,
    ]
    assert [view for view in views if hit.newer not in view] == []


def test_changes_are_shown_by_python_the_tool_and_the_shell(policies, cli, tmp_path):
    changes = policies.diff("travel-v1.md", "travel-v2.md")
    assert [change.kind for change in changes] == ["changed", "changed", "removed"]
    assert changes[1].old.text.endswith("$10.") and changes[1].new.text.endswith("$20.")
    [read] = create_tools(policies, names=["read_document"])
    arguments = {"document": "travel-v2.md", "changed_from": "travel-v1.md"}
    message = read.invoke({"type": "tool_call", "id": "1", "name": read.name, "args": arguments})
    cited = {(each.metadata["document"], each.page_content) for each in message.artifact}
    assert {(span.document, span.text) for span in (changes[1].old, changes[1].new)} <= cited
    assert "Hotels are booked" not in message.content
    [scoped] = create_tools(policies, names=["read_document"], filter={"document": "travel-v2.md"})
    assert "has no document" in scoped.invoke(arguments)

    (tmp_path / "a.txt").write_text("One  stays here.\nRent is $5.")
    (tmp_path / "b.html").write_text("<p>One stays here. Rent is $6.</p>")
    shown = cli("diff", tmp_path / "a.txt", tmp_path / "b.html").out
    assert "- Rent is $5." in shown and "+ Rent is $6." in shown and "stays" not in shown


SENTENCES = st.lists(
    st.sampled_from(["Rent is due.", "Pets stay.", "Keys return.", "No noise."]), min_size=1
)


@given(SENTENCES, SENTENCES)
def test_applying_the_changes_gives_the_new_text(tmp_path_factory, before, after):
    with Index(tmp_path_factory.mktemp("diff") / "index", preset="keyword") as index:
        index.add([Document("\n\n".join(before), id="a"), Document("\n\n".join(after), id="b")])
        text = index.text("a")
        for change in reversed(index.diff("a", "b")):
            assert index.text("b")[change.new.start : change.new.end] == change.new.text
            text = f"{text[: change.old.start]} {change.new.text} {text[change.old.end :]}"
        assert text.split() == index.text("b").split()
