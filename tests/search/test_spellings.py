"""A question finds what it names, however either of them spells it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document

from agentkit import Index
from agentkit.scoring.words import FAMILY_MASK
from agentkit.search.dates import find_dates
from agentkit.search.mentions import scan
from agentkit.search.question import NEAR_CREDIT, Spelling


def first_hit(folder, texts, question):
    with Index(folder / "index", preset="keyword") as index:
        index.add([Document(text, id=str(number)) for number, text in enumerate(texts)])
        return index.search(question, k=1)[0]


@pytest.mark.parametrize(
    ("asked", "written", "others"),
    [
        ("6 February 2024", "2024-02-06", ["2024-06-02", "2024-02-16", "2023-02-06"]),
        ("2024-02-06", "February 6th, 2024", ["June 2nd, 2024", "February 16th, 2024"]),
        ("Feb 6, 2024", "06.02.2024", ["06.03.2024", "16.02.2024"]),
        ("25/12/2024", "25 December 2024", ["12 December 2024", "25 November 2024"]),
        ("September 2024", "2024-09-06", ["2024-06-09", "2023-09-06"]),
        ("3.1.7", "v3.1.7", ["v4.1.7", "v3.1.4"]),
        ("v3.1.7", "3.1.7", ["4.1.7", "3.1.4"]),
        ("10 kg", "10kg", ["20kg", "10km"]),
        ("10kg", "10 kilograms", ["20 kilograms", "10 metres"]),
        ("$5m", "$5 million", ["$6 million", "$5 thousand"]),
        ("5 million", "5,000,000", ["5,000", "6,000,000"]),
        ("4200", "4,200", ["4,020", "200"]),
        ("$4.50", "$4.5", ["$4.05", "$45"]),
        ("C", "C", ["C++", "C#"]),
        ("c++", "C++", ["C", "C#"]),
        ("C#", "C#", ["C", "C++"]),
        ("Disney+", "Disney+", ["Disney", "Hulu"]),
        ("Disney", "Disney", ["Disney+", "Hulu"]),
        ("notepad++", "Notepad++", ["Notepad", "Word"]),
        ("grade A+", "grade A+", ["grade A", "grade A-"]),
        ("AA-", "AA-", ["AA", "AA+"]),
        ("22 December 2017", "22/12/17", ["22/11/17", "21 December 2017"]),
        ("INV-2024-0042", "INV-2024-0042", ["INV-2024-0043", "INV-2023-0042"]),
        ("HDV", "the Harbour Data Vault", ["the Fleet Route Planner", "the harbour"]),
        ("hdv", "the Harbour Data Vault", ["the Fleet Route Planner", "the harbour"]),
        ("the Harbour Data Vault", "HDV", ["FRP", "the harbour"]),
        ("the harbour data vault", "HDV", ["FRP", "CBP"]),
        ("e-mail", "email", ["post", "fax"]),
        ("severence", "severance", ["holiday", "pension"]),
        ("pnesion", "pension", ["holiday", "severance"]),
        ("hliday", "holiday", ["pension", "severance"]),
    ],
)
def test_spellings(tmp_path, asked, written, others):
    texts = [f"The entry for {each} is filed here." for each in (*others, written, *others)]
    assert first_hit(tmp_path, texts, f"Where is the entry for {asked}?").text == texts[len(others)]


FEES = """# Fees

From 1 January 2020 the mooring fee is $310.

From 1 January 2023 the mooring fee is $385.

From 1 July 2025 the mooring fee is $420.
"""


@pytest.mark.parametrize(
    ("when", "fee"),
    [
        ("before 2023", "$310"),
        ("prior to July 2025", "$385"),
        ("in 2021", "$310"),
        ("in 2023", "$385"),
        ("in March 2025", "$385"),
        ("after 2025", "$420"),
    ],
)
def test_the_clause_in_force_leads(tmp_path, when, fee):
    assert fee in first_hit(tmp_path, [FEES], f"What was the mooring fee {when}?").text


@pytest.mark.parametrize(
    ("shown", "when", "rent"),
    [
        ("01/15/2025", "October 10, 2025", "$1,500"),
        ("01/15/2025", "2 May 2025", "$1,200"),
        ("01/15/2025", "05/02/2025", "$1,200"),
        ("15/12/2024", "5 January 2025", "$1,200"),
    ],
)
def test_one_date_shows_the_order_of_all_in_its_document(tmp_path, shown, when, rent):
    rents = {shown: "$1,000", "04/01/2025": "$1,200", "09/01/2025": "$1,500"}
    text = "\n\n".join(f"From {day} the monthly rent is {sum_}." for day, sum_ in rents.items())
    assert rent in first_hit(tmp_path, [text], f"What is the monthly rent on {when}?").text


@pytest.mark.parametrize(("asked", "document"), [("1 April 2025", "0"), ("4 January 2025", "1")])
def test_the_same_figures_are_different_days_in_different_documents(tmp_path, asked, document):
    texts = [
        f"Filed {day}.\n\nThe audit was on 04/01/2025." for day in ("05/28/2025", "28/05/2025")
    ]
    assert first_hit(tmp_path, texts, f"Which audit was on {asked}?").document == document


def test_an_acronym_that_one_document_defines_serves_the_others(tmp_path):
    texts = [
        "We track the mean time to recovery (MTTR).",
        "In Oslo the mean time to recovery is 4 hours.",
        "In Oslo the cost of an outage is high.",
        "In Bergen the MTTR is 9 hours.",
        "In Bergen the mean wage is high.",
    ]
    assert first_hit(tmp_path, texts, "What is the MTTR in Oslo?").document == "1"
    assert first_hit(tmp_path, texts, "mean time to recovery in Bergen").document == "3"


@pytest.mark.parametrize("text", ["3 May 2024", "May 3rd, 2024", "2024-05-03", "3.5.2024"])
def test_dates_are_read_as_people_write_them(text):
    assert [date.first_day for date in find_dates(f"from {text} on")] == [(2024, 5, 3)]


@pytest.mark.parametrize("text", ["up to 2000 units", "$2019", "1,2020", "20245", "3.2024"])
def test_other_figures_are_no_dates(text):
    assert not list(find_dates(text))


IDS = st.sampled_from([0x10000 + low for low in (1, 2, 0x101, 0x1FF)] + [0x7000_0001, 5])


@given(
    st.lists(st.lists(IDS, max_size=6), min_size=1, max_size=6),
    st.lists(st.tuples(st.lists(IDS, min_size=1, max_size=3).map(tuple), st.integers(0, 2))),
)
def test_the_scan_finds_what_a_plain_loop_does(sentences, spelt):
    expected = np.zeros((len(sentences), 3))
    for row, words in zip(expected, sentences, strict=True):
        for ids, term in spelt:
            if any(tuple(words[at : at + len(ids)]) == ids for at in range(len(words))):
                row[term] = 1
            elif len(ids) == 1 and ids[0] | FAMILY_MASK in {word | FAMILY_MASK for word in words}:
                row[term] = max(row[term], NEAR_CREDIT)
    words = np.array([word for each in sentences for word in each], np.uint32)
    found = scan(words, np.cumsum([0, *map(len, sentences)]), [Spelling(*each) for each in spelt])
    assert (found.table(np.arange(len(sentences)), 3) == expected).all()
