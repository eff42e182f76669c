"""A filter means the same on every store, and from the command line."""

import operator
import os
import random
import unicodedata
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document

from agentkit import Index
from agentkit.cli.filters import parse_filter
from agentkit.errors import UsageError
from agentkit.results.documents import DocumentInfo
from agentkit.results.facts import facts_of, front_facts
from agentkit.results.filter import Filter
from agentkit.scoring.keywords import terms
from tests.support.indexing import WordSums, word_index, write
from tests.support.qdrant_server import serving

NUMBERS = [-1, 0, 1, 1.0, 2.5, 2024, 2**63 + 1]
TEXTS = ["", "1", "a", "ab", "b", "caf\xe9", "cafe\u0301", "cafe", "東京"]
DAYS = ["2023-12-31", "2024-03-01", "2024-03-02"]
TIMES = ["2024-03-01 23:30:00-05:00", "2024-03-01T08:00:00Z", "2024-03-02T00:00:00"]
VALUES = [*NUMBERS, *TEXTS, *DAYS, *TIMES, True, False]
IDS = ["caf\xe9/e\u0301", "cafe\u0301/\xe9", "cafe", "a", "ab", *(f"b/{n}" for n in range(15))]
ORDER = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def labelled():
    draw = random.Random(0)
    held = [*VALUES, None, [], {"x": 1}, *(draw.sample(VALUES, 3) for _ in range(8))]
    return {name: {key: draw.choice(held) for key in draw.sample("xyz", 2)} for name in IDS}


def nfc(value):
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def ordered(value, name, bound):
    if bound in DAYS:
        return value in DAYS + TIMES and ORDER[name](value[:10], bound)
    if bound in TIMES:
        if value not in DAYS + TIMES:
            return False
        both = map(datetime.fromisoformat, (value, bound))
        return ORDER[name](*(each.replace(tzinfo=each.tzinfo or UTC) for each in both))
    alike = isinstance(value, str) == isinstance(bound, str)
    return alike and ORDER[name](value, nfc(bound))


def passes(only, name, metadata):
    """The manual's rules, written out plainly."""

    def meets(key, asked):
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(passes(each, name, metadata) for each in asked)
        if key == "$not":
            return not passes(asked, name, metadata)
        held = name if key == "document" else metadata.get(key)
        held = [nfc(v) for v in (held if isinstance(held, list) else [held]) if v in VALUES + IDS]
        asked = asked if isinstance(asked, dict) else {"$in": [asked]}
        match next(iter(asked.items())):
            case "$in" | "$nin" as sign, values:
                return any(nfc(value) in held for value in values) == (sign == "$in")
            case "$ne", value:
                return nfc(value) not in held
            case "$exists", wanted:
                return bool(held) == wanted
            case "$prefix", start:
                return any(isinstance(v, str) and v.startswith(nfc(start)) for v in held)
        return any(all(ordered(v, *bound) for bound in asked.items()) for v in held)

    return all(meets(*item) for item in only.items())


values = st.sampled_from(VALUES + IDS[:3])
bounds = st.sampled_from([NUMBERS, TEXTS, DAYS + TIMES]).flatmap(
    lambda kind: st.dictionaries(
        st.sampled_from(list(ORDER)), st.sampled_from(kind), min_size=1, max_size=2
    )
)
operators = st.one_of(
    values,
    bounds,
    st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(values), min_size=1, max_size=1),
    st.fixed_dictionaries({"$ne": values}),
    st.fixed_dictionaries({"$exists": st.booleans()}),
    st.fixed_dictionaries({"$prefix": st.sampled_from([*TEXTS, "2024-03", "b/1"])}),
)
filters = st.recursive(
    st.dictionaries(st.sampled_from(["document", *"xyz"]), operators, min_size=1, max_size=2),
    lambda inner: st.one_of(
        st.fixed_dictionaries({"$not": inner}),
        st.fixed_dictionaries({"$or": st.lists(inner, max_size=3)}),
        st.fixed_dictionaries({"$and": st.lists(inner, min_size=1, max_size=2)}),
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def server():
    with serving() as running:
        yield running


@pytest.fixture(scope="module")
def stores(server, tmp_path_factory):
    both = word_index(tmp_path_factory.mktemp("filters")), word_index(qdrant_url=server.url)
    for index in both:
        index.add([Document("Rent.", id=name, metadata=own) for name, own in labelled().items()])
    return both


@settings(max_examples=80)
@given(filters)
def test_both_stores_show_what_the_rules_say(stores, only):
    expected = sorted(name for name, own in labelled().items() if passes(only, name, own))
    for index in stores:
        with index.read(only) as view:
            [sentences] = view.by_sentence_vectors(WordSums().encode_queries(["rent"]), 99)
            assert [info.id for info in view.documents()] == expected
            assert [match.document for match in sentences] == expected
            assert view.document_count() == len(expected)
            assert view.document_frequencies(terms("rent")).tolist() == [len(expected)]


def test_a_server_is_listed_once_for_ranges_and_never_for_equality(server):
    index = Index(qdrant_url=server.url, qdrant_options={"collection": "days"}, preset="keyword")
    days = [date(2020 + number % 5, 1 + number % 12, 1 + number % 28) for number in range(200)]
    index.add([Document("Rent.", id=f"{n}", metadata={"day": day}) for n, day in enumerate(days)])

    def counted(only):
        server.requests.clear()
        with index.store.read(Filter.parse(only)) as view:
            count = view.document_count()
        return count, sum("scroll" in request.path for request in server.requests)

    assert counted({"$or": [{"document": "7"}, {"$not": {"file:paged": False}}]}) == (1, 0)
    assert counted({"day": {"$gte": "2022-01-01"}}) == (120, 1)
    assert server.requests[-1].size < 200  # three years, not 120 documents
    assert counted({"document": {"$prefix": "19"}}) == (11, 0)
    index.remove("19")
    assert counted({"document": {"$prefix": "19"}}) == (10, 1)


@pytest.mark.parametrize("store", ["embedded", "qdrant"])
def test_files_have_facts_that_labels_and_documents_cannot_touch(store, server, tmp_path):
    claim = "---\ncustomer: zenith\n'file:type': pdf\ndue: 2025-02-01\n---\nRent."
    row = '{"id": "row", "text": "Rent.", "file:type": "md", "front:customer": "zenith"}'
    files = {"a.TXT": "Rent.", "bu\u0308ro/2024/b.md": claim, "bu\u0308ros/c.jsonl": row}
    folder = write(tmp_path / "files", files)
    os.utime(folder / "a.TXT", (0, datetime(2020, 5, 17, 23, 30).timestamp()))
    remote = {"qdrant_url": server.url, "qdrant_options": {"collection": "facts"}}
    index = word_index(**remote) if store == "qdrant" else word_index(tmp_path / "index")
    index.add(folder, prefix="x/", metadata={"customer": "acme"})

    def found(only):
        return {hit.document[-4:] for hit in index.search("rent", mode="dense", filter=only)}

    assert found({"file:folder": "büro/"}) == found({"file:folder": "büro/2024"}) == {"b.md"}
    assert found({"file:type": ".MD"}) == found({"front:customer": "zenith"}) == {"b.md"}
    assert found({"front:due": {"$lt": date(2025, 3, 1)}}) == {"b.md"}
    assert found({"customer": "zenith"}) == found({"file:type": "pdf"}) == set()
    assert found({"file:modified": "2020-05-17"}) == {".TXT"}
    os.utime(folder / "a.TXT", (0, datetime(2021, 1, 1, 12).timestamp()))
    index.add(folder, prefix="x/")
    assert found({"file:modified": {"$lte": "2020-12-31"}}) == set()
    assert found({"file:modified": "2021-01-01"}) == {".TXT"}


def info(**metadata):
    sizes = {"characters": 0, "sentences": 0, "pages": 0}
    names = {"id": "a", "title": "", "root": "", "content_hash": ""}
    return DocumentInfo(**names, **sizes, path=None, metadata=metadata)


def test_a_file_of_an_older_index_has_facts_wherever_it_was_indexed():
    stamp = "5 1589716800000000000 1589716800000000000 77"
    old = replace(info(), root="C:\\files", path="C:\\files\\a\\b\\c.PDF", stamp=stamp)
    assert (facts_of(old)["file:folder"], facts_of(old)["file:type"]) == (["a/b", "a"], "pdf")
    assert facts_of(old)["file:modified"].startswith("2020-05-1")


def test_front_matter_is_flattened_within_bounds():
    nested = {"owner": {"team": "ops"}, "tags": ["a", 2], "long": "x" * 501, "none": None}
    assert front_facts(nested) == {"front:owner.team": ["ops"], "front:tags": ["a", 2]}
    assert front_facts({"wide": [[[None] * 9999] * 9999] * 9999}) == {}


@pytest.mark.parametrize(
    ("options", "passing", "failing"),
    [
        (["year>=2024"], [2024, "2025", "2024-01-05"], [2023, "900", "unknown", None]),
        (["year>1", "year < 3"], [2, 2.5], [1, 3]),
        (["year!=1", "year!=b"], [2, None], [1, "1", "b"]),
        (["year^=a", "year^=b"], ["ab", "b"], ["c", 1]),
        (["year=2024-03-01"], ["2024-03-01", "2024-03-01 09:00:00"], ["2024-03-02"]),
        (["year<=2024-03-01"], ["2024-03-01T23:59:00"], ["2024-03-02"]),
        (["year=a>b", "year==c"], ["a>b", "c"], ["a"]),
        (['{"$not": {"year": {"$exists": true}}}'], [None], [0]),
    ],
)
def test_the_command_line_has_signs_and_json(options, passing, failing):
    wanted = parse_filter(options)
    assert [v for v in passing + failing if wanted.matches(info(year=v))] == passing


@pytest.mark.parametrize(
    ("only", "message"),
    [
        ({"a": None}, "needs a string"),
        ({"a": {}}, "needs a string"),
        ({"a": {"$ne": None}}, "needs a string"),
        ({"a": {"$gte": True}}, "needs a number"),
        ({"a": {"$regex": "x"}}, "no operator"),
        ({"a": {"$exists": 1}}, "True or False"),
        ({"$gt": 1}, "belongs under a key"),
        ({"$and": []}, "list of filters"),
        ({"$or": [{"a": 1}, {}]}, "is a mapping"),
        ({"$or": [{"a": n} for n in range(1001)]}, "1,000 conditions"),
        ({"file:size": 1}, "no fact"),
        ({"file:modified": {"$gt": "1/2/2024"}}, "needs a date"),
        ({"mail:date": "yesterday"}, "needs a date"),
    ],
)
def test_what_could_widen_or_mislead_is_refused(only, message):
    with pytest.raises(UsageError, match=message):
        Filter.parse(only)


def test_equal_filters_are_recorded_alike():
    first = Filter.parse({"a": [1, "é"], "b": {"$gt": date(2024, 1, 1)}})
    second = Filter.parse({"b": {"$gt": "2024-01-01"}}) & Filter.parse({"a": ["e\u0301", 1.0]})
    assert first == second == Filter.parse(first.to_json())
    assert first.to_json() == second.to_json() != Filter.parse({"a": [1, "é"]}).to_json()
