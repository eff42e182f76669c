import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit.scoring.keywords import TermTable, idf, terms
from agentkit.scoring.words import pair_id, split_words, word_id
from agentkit.sources import parse_text


def shared(query, text):
    return set(terms(query)) & set(TermTable.build(parse_text(text)).counts()[0].tolist())


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("LEASES", "the lease"),
        ("leasing", "leased"),
        ("cafe", "Café"),
        ("caf\u00e9", "cafe\u0301"),
        ("strasse", "Straße"),
        ("fiction", "\ufb01ction"),
        ("lodz", "Łódź"),
        ("договор", "по договорам"),
        ("contractului", "contractele"),
        ("حبيبي", "حَبيبي"),
        ("董事会", "所有董事均已出席了董事会会议"),
        ("4200", "$4,200"),
        ("2018", "FY2018"),
        ("international", "an inter-\nnational fair"),
        ("international", "an inter\u00adnational fair"),
        ("42", "４２"),
        ("किराया", "मासिक किराया"),
    ],
)
def test_forms_of_a_word_match(query, text):
    assert shared(query, text)


@pytest.mark.parametrize(("query", "text"), [("4.2", "42"), ("M42", "M60"), ("rent", "renew")])
def test_different_words_do_not(query, text):
    assert not shared(query, text)


def test_stop_words_count_only_when_nothing_else_does():
    assert word_id("the") not in terms("the rent")
    assert word_id("who") in terms("what does the WHO advise")
    assert word_id("be") in terms("to be")


def test_names_are_pairs_in_any_case():
    assert pair_id(word_id("park"), word_id("avenue")) in shared("park avenue", "At Park Avenue.")


def test_ids_never_change():
    """Stored indexes hold them."""
    assert [word_id(word) for word in ("rent", "Avenues", "董")] == [
        41438719,
        3106511985,
        2134184447,
    ]


def test_idf_is_the_bm25_formula():
    assert idf([3], 10)[0] == pytest.approx(math.log(1 + 7.5 / 3.5))


@given(st.text(alphabet="ab AB1.\n董事é", max_size=200))
def test_a_table_holds_each_sentences_words(text):
    parsed = parse_text(text)
    table = TermTable.from_bytes(TermTable.build(parsed).to_bytes())
    for index, (start, end) in enumerate(parsed.sentences[["start", "end"]].tolist()):
        held = table.words[table.offsets[index] : table.offsets[index + 1]]
        assert held.tolist() == [word_id(word) for word in split_words(text[start:end])]


@given(st.text())
def test_any_text_has_32_bit_terms(text):
    found = terms(text)
    assert np.array(found, dtype=np.uint32).tolist() == found
