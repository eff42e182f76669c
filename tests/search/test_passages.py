"""What a hit brings, and what it leaves."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document

from agentkit import Index
from agentkit.errors import UsageError

CODE = "```python\nfor build in builds:\n    build.delete()\n```"
GUIDE = f"""# Operations

The canteen closes at 14:00.

Parking permits are renewed in spring by whoever manages the building at that time.

## Cleaning up

To clean up old builds, run:

{CODE}

## Starters

A new starter is given these things:

- a laptop
- a door fob
- a locker

## Evacuation

Leave by the north stairs. Meet at the fountain.

## Hire

| Depot | Vehicle | Daily rate |
|---|---|---|
| Harbour | Van | 107 |
| Harbour | Lorry | 114 |
| Airport | Van | 121 |
| Airport | Lorry | 128 |

## Sharing

Data goes to these recipients:

1. The bank that takes payments.
2. Any third party that you approve.
3. The tax office.
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide")
    (folder / "guide.md").write_text(GUIDE)
    for number in range(70):
        (folder / f"note{number}.md").write_text(f"Shed {number} holds {number + 3} spare oars.")
    with Index(tmp_path_factory.mktemp("index") / "index", preset="keyword") as index:
        index.add(folder)
        yield index


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("how do I clean up old builds", f"run:\n\n{CODE}"),
        ("what is a new starter given", "things:\n\n- a laptop\n- a door fob\n- a locker"),
        ("door fob", "things:\n\n- a laptop\n- a door fob\n- a locker"),
        ("evacuation", "Leave by the north stairs. Meet at the fountain."),
    ],
)
def test_a_hit_brings_its_block(index, question, wanted):
    assert wanted in index.search(question, k=1)[0].passage.text


def test_a_one_line_fact_stays_short(index):
    [hit] = index.search("When does the canteen close?", k=1)
    assert (hit.passage.text, hit.evidence) == ("The canteen closes at 14:00.", ())


@pytest.mark.parametrize("depot", ["Harbour", "Airport"])
@pytest.mark.parametrize("vehicle", ["Van", "Lorry"])
def test_a_row_with_both_values_leads_under_its_header(index, depot, vehicle):
    [hit] = index.search(
        f"What is the daily rate of a {vehicle.lower()} at the {depot} depot?", k=1
    )
    assert hit.text.startswith(f"| {depot} | {vehicle} |")
    assert ("table_header", "| Depot | Vehicle | Daily rate |") in [
        (e.role, e.text) for e in hit.evidence
    ]


@pytest.mark.parametrize("article", ["a", "the"])
def test_a_third_party_is_no_place_in_a_list(index, article):
    assert (
        "third party"
        in index.search(f"Does data go to {article} third party?", k=1)[0].passage.text
    )
    hits = index.search(f"Does data go to {article} third party?")
    assert not any(e.role == "list_order" for hit in hits for e in hit.evidence)


def test_a_large_k_reaches_past_the_first_documents(index):
    assert len({hit.document for hit in index.search("spare oars", k=500)}) == 70


@given(
    st.lists(st.sampled_from([*GUIDE.split(), "oars", "shed"]), min_size=1, max_size=6),
    st.integers(1, 60),
)
def test_passages_hold_their_hits_and_no_order_depends_on_k(index, words, k):
    question = " ".join(words)
    hits = index.search(question, k=60)
    assert index.search(question, k=k) == hits[:k]
    for hit in hits:
        assert hit.passage.start <= hit.start < hit.end <= hit.passage.end
        assert index.text(hit.document)[hit.passage.start : hit.passage.end] == hit.passage.text
    for one, other in combinations((hit.passage for hit in hits), 2):
        assert one.document != other.document or one.end <= other.start or other.end <= one.start


def test_copies_take_one_place_and_name_only_those_that_pass_the_filter(tmp_path):
    rule = "Hotel costs are repaid up to 150 euros a night."
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document(rule, id=f"{n:02}", metadata={"odd": n % 2}) for n in range(40)])
        index.add(
            [Document("In Oslo the hotel limit is 220 euros.", id="oslo", metadata={"odd": 1})]
        )
        first, second = index.search("How much is repaid for a hotel?", filter={"odd": 1})
    assert (first.document, *first.copies) == tuple(f"{n:02}" for n in range(1, 40, 2))
    assert (second.document, second.copies) == ("oslo", ())


def test_a_rivals_mention_is_no_identity(tmp_path):
    filler = " ".join(f"Note {number} is unchanged." for number in range(20))
    texts = {
        "Fizzco.txt": f"Fizzco annual report.\n\n{filler} Revenue was $80 million.",
        "Glassworks.txt": f"Glassworks annual report.\n\n{filler} Revenue was $14 million.\n\n"
        "A director joined us from Fizzco.",
    }
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document(text, id=name) for name, text in texts.items()])
        hits = index.search("What was the revenue of Fizzco?", k=20)
    assert "$80 million" in hits[0].text
    assert not [e for h in hits for e in h.evidence if "director" in e.text]


def test_explain_gives_the_hits_of_search_and_reasons_that_add_up(index):
    question = "When does the canteen close on Zzzday?"
    explanation = index.explain(question, k=2)
    assert [each.hit for each in explanation.hits] == index.search(question, k=2)
    assert explanation.unknown == ("Zzzday",)
    first, second = (sum(r.contribution for r in each.reasons) for each in explanation.hits)
    ratio = explanation.hits[0].hit.score / explanation.hits[1].hit.score
    assert 2.718281828 ** (first - second) == pytest.approx(ratio, rel=1e-3)
    with pytest.raises(UsageError, match="cosine"):
        index.explain(question, mode="dense")
