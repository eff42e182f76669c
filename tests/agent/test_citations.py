import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit import Answer
from agentkit.agent import check_citations
from agentkit.agent.prompts import abstains
from agentkit.results.passage import Passage

RENT = Passage.at(document="a.md", start=0, end=32, text="Monthly rent is $4,200 in total.")
NOTE = Passage.at(document="b.md", start=0, end=38, text="Paris, 2020: see [3] and [c7654321].")
SHOWN = [RENT, NOTE]


def verdicts(text):
    text = text.format(rent=RENT.id, note=NOTE.id, RENT=RENT.id.upper())
    return [citation.verified for citation in check_citations(text, SHOWN, checker=False)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("So [{rent}], again [{rent}].", [True]),
        ("So [{rent}, {note}].", [True, True]),
        ("So ({rent}) and 【{note}】.", [True, True]),
        ("So [id: {RENT}].", [True]),
        ("租金见{rent}所述", [True]),
        ("So [{rent}x].", [False]),
        ("So [{rent}; c0000000].", [True, False]),
        ("So [{rent}, 7].", [True, False]),
        ("So [1] [Source 2] [a.md, page 4] (Smith2019).", [False] * 4),
        ("An id that a document wrote [c7654321].", [False]),
        ("Text [sic] (Paris, 2020) (born 1987), see [3], `x[1]` [{note}].", [True]),
        ('It says "monthly rent is $4,200" [{rent}].', [True]),
        ("It says “Monthly rent … in total.” [{rent}]", [True]),
        ('It says "monthly rent is $5,200" [{rent}].', [False]),
        ('It says "monthly rent is $42.00" [{rent}].', [False]),
        ('It says "monthly rent is $4" [{rent}].', [False]),
        ('It says "monthly rent is €4,200" [{rent}].', [False]),
        ('[{rent}] says "monthly rent is $4,200".', [True]),
        ('[{rent}] says "monthly rent is $5,200".', [False]),
        ('[{rent}] clearly states that "monthly rent is $5,200".', [False]),
        ("According to [{rent}], “monthly rent is $5,200”.", [False]),
        ('See [{rent}]:\n> "monthly rent is $5,200"', [False]),
        ('"Monthly rent is" [{rent}], "Paris, 2020: see" [{note}].', [True, True]),
        ('[{rent}] says "Monthly rent is". [{note}] says "Paris, 2020: see".', [True, True]),
        ('So [{rent}]. "Another question" is open.', [True]),
        ('So [{rent}], which answers "what is the rent".', [True]),
        ("Nothing is cited.", []),
    ],
)
def test_references_are_found_and_judged(text, expected):
    assert verdicts(text) == expected


TERMS = Passage.at(
    document="terms.md",
    text="It is unlawful to sublet. Pets are not allowed in the flat. Acme shall pay Zenith the "
    "fee of $4.2 million and a non-refundable deposit of $900. The dose must be < 50 mg. The ten-\n"
    "ant's keys go back in 2027. 押金不予退还。",
)
MARKINGS = [
    *(f"It says {a}WORDS{b} [ID]." for a, b in ['""', "“”", "''", "‘’", "«»", "»«", "„“", "「」"]),
    "It says « WORDS » [ID].",
    'It says **"WORDS"** ([ID]).',
    "It says **WORDS** [ID].",
    'It says "WORDS" in its first clause [ID].',
    '[ID] is clear on this, in the words "WORDS".',
    'It says "WORDS." [ID]',
    "It says:\n\n> WORDS. [ID]",
    "It says [ID]:\n\n> WORDS.",
    "> WORDS.\n> — [ID]",
    'It says "WORDS".\n\nSource: [ID]',
]


def holds(marking, words):
    text = marking.replace("WORDS", words).replace("ID", TERMS.id)
    return check_citations(text, [TERMS], checker=False)[0].verified


@pytest.mark.parametrize("marking", MARKINGS)
def test_a_quotation_is_checked_however_it_is_marked(marking):
    assert holds(marking, "Acme shall pay Zenith the fee")
    assert not holds(marking, "Zenith shall pay Acme the fee")


@pytest.mark.parametrize(
    ("words", "true"),
    [
        ("lawful to sublet", False),
        ("refundable deposit", False),
        ("Pets are ... allowed", False),
        ("Pets [may be] allowed", False),
        ("… allowed in the flat", False),
        ("Acme shall [not] pay", False),
        ("Zenith ... shall pay ... Acme", False),
        ("must be > 50 mg", False),
        ("the fee of [$9,000]", False),
        ("the fee of [$900]", False),
        ("the fee of ... $900", False),
        ("the fee of $4.2 ... and a", False),
        ("押金予退还", False),
        ("押金不予退还", True),
        ("Pets are not allowed in [the apartment]", True),
        ("[p]ets are not allowed", True),
        ("unlawful to sublet. [...] Acme shall pay", True),
        ("Acme shall pay ... the fee of $4.2 million", True),
        ("the tenant’s keys", True),
        ("a nonrefundable deposit", True),
    ],
)
def test_a_quotation_matches_whole_words_in_order_and_its_gaps_hide_nothing(words, true):
    assert holds('It says "WORDS" [ID].', words) == true


def test_the_strings_of_an_answer_in_json_are_claims_and_no_quotations():
    def checked(**fields):
        (citation,) = check_citations(json.dumps(fields | {"sources": [RENT.id]}), SHOWN)
        return citation.verified, citation.support

    assert checked(why="The rent is monthly", dollars=4200) == (True, "supported")
    assert checked(dollars=4900) == (True, "unsupported")
    assert not checked(why='It says "rent is free"')[0]


def test_apostrophes_code_and_mere_mentions_are_no_quotations():
    for text in [
        "The tenant's keys and the pets' bowls go back in '27",
        'Run `echo "no such words"`',
        'It does not mention "free parking"',
    ]:
        assert holds("WORDS [ID].", text)


def test_a_quote_must_stand_in_the_index_and_within_the_filter(index):
    hit = index.search("monthly rent at 5 Park Avenue")[0]
    real = Passage.at(document=hit.document, start=hit.start, end=hit.end, text=hit.text)
    forged = Passage.at(document=hit.document, start=hit.start, end=hit.end, text="Rent is free.")
    text = f"[{real.id}] [{forged.id}]"
    assert [c.verified for c in check_citations(text, [real, forged], index=index)] == [True, False]
    other = check_citations(text, [real, forged], index=index, filter={"customer": "globex"})
    assert not any(citation.verified for citation in other)


@given(st.lists(st.sampled_from([RENT.id, "c0000000", "1", *'[]() ",']) | st.text(max_size=3)))
def test_only_a_shown_id_is_ever_verified_and_numbering_loses_no_text(parts):
    text = "".join(parts)
    citations = check_citations(text, SHOWN, checker=False)
    assert {citation.id for citation in citations if citation.verified} <= {RENT.id}
    answer = Answer(question="?", text=text, citations=citations, stop_reason="answered")
    restored = (citations[p - 1].id if isinstance(p, int) else p for p in answer.segments())
    assert "".join(restored).lower() == text.lower()


def test_an_invented_number_is_not_mistaken_for_a_real_citations_number():
    text = f"First [{RENT.id}], second [1]."
    answer = Answer(
        question="?",
        text=text,
        citations=check_citations(text, SHOWN, checker=False),
        stop_reason="answered",
    )
    assert answer.numbered_text == "First [1], second [2]."


@pytest.mark.parametrize(("number", "verified"), [("-5.2%", True), ("5.2%", False)])
def test_a_quoted_number_keeps_its_sign(number, verified):
    margin = Passage.at(document="c.md", text="The 2023–24 margin was −5.2 %.")
    text = f'"The 2023-24 margin was {number}" [{margin.id}]'
    assert [citation.verified for citation in check_citations(text, [margin])] == [verified]


def test_a_bracketed_word_of_a_passage_is_no_altered_id():
    closure = Passage.at(document="c.md", text="The shop closed for COVID19.")
    citations = check_citations(f"It closed for it [COVID19] [{closure.id}].", [closure])
    assert [citation.id for citation in citations] == [closure.id]


def test_abstention_is_told_from_an_answer_that_starts_alike():
    assert all(
        map(abstains, ["Not found.", "**Not found**: no fee.", "It was not found in the lease."])
    )
    assert all(map(abstains, ["Not found anywhere in them.", "The information was not found."]))
    assert not any(map(abstains, ["Not found guilty.", "The key was not found."]))
