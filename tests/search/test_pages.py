import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document

from agentkit import Index
from agentkit.errors import UsageError
from agentkit.search import page_ranking, whole_documents
from tests.support.drawn_pages import write_pdf
from tests.support.maxsim import plain_maxsim
from tests.support.pdfs import write_pdf as write_text_pdf
from tests.support.word_vectors import WordVectors

ENCODER = WordVectors(synonyms={"headcount": "employees"})


def report(company, year):
    return [
        ["# Annual report", f"{company} files this report for {year}, with {year - 1} to compare."],
        [f"{company} discusses its balance sheet and its inventories at length in {year}."],
        ["# Balance sheet", f"Year {year} {year - 1}", "Inventories 410 380", "Cash 95 70"],
        ["# People", "We had 5,400 employees at the end of the year."],
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for company in ("Blue Harbour", "Northwind"):
        for year in (2018, 2019):
            name = f"{company.replace(' ', '').upper()}_{year}.pdf"
            write_pdf(folder / name, report(company, year))
    write_pdf(
        folder / "scan0001.pdf",
        [
            ["# Keeping Bees in Cold Climates", "Keeping bees in cold climates takes planning."],
            ["Wrap each hive before the first frost."],
            ["Feed sugar syrup in autumn."],
        ],
    )
    return folder


@pytest.fixture(scope="module")
def index(folder, tmp_path_factory):
    with open_index(tmp_path_factory.mktemp("index")) as index:
        index.add(folder)
        yield index


def open_index(folder):
    return Index(folder / "index", preset="keyword", page_model=ENCODER)


def places(hits):
    return [(hit.document, hit.page) for hit in hits]


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Blue Harbour's FY2018 inventories on the balance sheet?", ("BLUEHARBOUR_2018.pdf", 3)),
        ("how many employees did northwind have in 2018", ("NORTHWIND_2018.pdf", 4)),
        ("How many employees did Northwind have in 2019?", ("NORTHWIND_2019.pdf", 4)),
        ('In "Keeping Bees in Cold Climates": when do I feed?', ("scan0001.pdf", 3)),
        ("Keeping Bees in Cold Climates", ("scan0001.pdf", 1)),
        ("What should be done before the first frost?", ("scan0001.pdf", 2)),
    ],
)
def test_the_name_picks_the_document_and_the_rest_the_page(index, question, expected, mode):
    assert places(index.search_pages(question, k=1, mode=mode)) == [expected]


def test_vectors_find_a_page_that_shares_no_word_with_the_question(index):
    assert index.search_pages("headcount", k=1)[0].page == 4
    assert not index.search_pages("headcount", mode="keyword")


def test_dense_scores_are_plain_maxsim_and_ties_go_by_id(index):
    hits = index.search_pages("employees at year end", k=6, mode="dense")
    [query] = ENCODER.encode_queries(["employees at year end"])
    for hit in hits:
        expected = plain_maxsim(query, ENCODER.encode_texts([hit.text])[0])
        assert hit.score == pytest.approx(expected, abs=0.02)
    assert places(hits[:4]) == sorted(places(hits[:4]))


@pytest.mark.parametrize("mode", ["hybrid", "dense", "keyword"])
@given(
    st.lists(
        st.sampled_from(["the", "2018", "Northwind", "bees", "?", "中", '"', "cash"]), min_size=1
    )
)
def test_any_query_gives_distinct_whole_pages_best_first(index, mode, words):
    hits = index.search_pages(" ".join(words), k=7, mode=mode)
    assert len(set(places(hits))) == len(hits) <= 7
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert all(index.text(hit.document)[hit.start : hit.end] == hit.text for hit in hits)


@pytest.mark.parametrize("mode", ["hybrid", "dense", "keyword"])
def test_a_batch_equals_single_queries_and_a_filter_binds(index, mode):
    questions = ["Northwind cash 2019", "frost", "employees"]
    singles = [index.search_pages(question, mode=mode) for question in questions]
    assert index.search_pages_batch(questions, mode=mode) == singles
    allowed = {"document": "BLUEHARBOUR_2018.pdf"}
    hits = index.search_pages(questions[0], k=50, mode=mode, filter=allowed)
    assert {hit.document for hit in hits} == {"BLUEHARBOUR_2018.pdf"}


def test_a_page_names_its_best_passage(index):
    [hit] = index.search_pages("How many employees did Northwind have in 2019?", k=1)
    assert "5,400 employees" in hit.passages[0].text
    assert all(hit.start <= span.start < span.end <= hit.end for span in hit.passages)


def test_a_large_k_is_not_held_to_the_shortlist(index, monkeypatch):
    monkeypatch.setattr(page_ranking, "RESCORED_PAGES", 2)
    assert len(index.search_pages("cash", k=100)) == 19


def test_documents_without_page_vectors_are_named(folder, tmp_path, caplog):
    with open_index(tmp_path) as index:
        index.add(folder / "scan0001.pdf", pages=False)
        with pytest.raises(UsageError, match="no page vectors"):
            index.search_pages("frost", mode="dense")
        index.add(folder / "NORTHWIND_2018.pdf")
        assert places(index.search_pages("first frost", k=1)) == [("scan0001.pdf", 2)]
        assert "without page vectors, such as 'scan0001.pdf'" in caplog.text
        caplog.clear()
        index.search_pages("frost", mode="dense")
        assert "are left out" in caplog.text


def test_text_without_pages_is_explained_and_crowds_out_no_page(folder, tmp_path, caplog):
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document(f"Frost, frost and frost {n}.", id=f"note {n}") for n in range(260)])
        with pytest.raises(UsageError, match="pages=True"):
            index.search_pages("frost")
        index.add(folder / "scan0001.pdf")
        assert places(index.search_pages("frost", k=1)) == [("scan0001.pdf", 2)]
        assert "without pages, such as 'note 0'" in caplog.text


@pytest.mark.parametrize("candidates", [1000, 1])
def test_a_whole_document_matches_across_its_pages(tmp_path, monkeypatch, candidates):
    monkeypatch.setattr(whole_documents, "_CANDIDATES", candidates)
    filler = "Nothing else is said here at all. " * 300
    texts = {"spread": f"Otters swim. {filler} Herons wade.", "close": "Otters and herons."}
    texts |= {f"other {n}": "Unrelated words." for n in range(25)}
    question = "otters swim herons wade"
    with open_index(tmp_path) as index:
        index.add([Document(text, id=name) for name, text in texts.items()], pages=True)
        first, second = index.search_documents(question, k=2)
    assert (first.document, second.document) == ("spread", "close")
    assert first.score == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@pytest.mark.parametrize("rescored", [1, 256])
def test_a_named_documents_blank_pages_come_last(tmp_path, monkeypatch, mode, rescored):
    monkeypatch.setattr(page_ranking, "RESCORED_PAGES", rescored)
    write_pdf(tmp_path / "pdfs/NORTHWIND.pdf", [*[[]] * 8, ["Northwind had 54 employees."]])
    write_pdf(tmp_path / "pdfs/other.pdf", [["Our employees like the canteen and its soup."]])
    with open_index(tmp_path) as index:
        index.add(tmp_path / "pdfs")
        hits = index.search_pages("How many employees has Northwind?", k=3, mode=mode)
    assert places(hits) == [("NORTHWIND.pdf", 9), ("other.pdf", 1), ("NORTHWIND.pdf", 1)]
    assert hits[0].score > hits[1].score > hits[2].score


def test_a_title_word_stays_where_it_is_part_of_a_longer_name(tmp_path):
    releases = [[f"Tern {n}.0 came out in {2000 + n}. Tern was well liked."] for n in range(1, 6)]
    write_pdf(tmp_path / "Tern.pdf", [["# Tern", "Tern was begun by students."], *releases])
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / "Tern.pdf")
        assert index.explain("Who began Tern?").focus == "Who began it?"
        assert "Tern 3.0" in index.explain("When did Tern 3.0 come out?").focus
        assert "2003" in index.search("When did Tern 3.0 come out?")[0].text


def test_the_page_with_both_names_in_one_row_leads_and_others_are_weak(tmp_path):
    firsts, lasts = ["Ada", "Ben", "Cora", "Dev"], ["Abbot", "Brandt", "Castell", "Doyle"]
    # Every page has every name, each time in other pairs.
    pages = [
        [f"{firsts[n]} {lasts[(n + page) % 4]} has locker {page}{n}." for n in range(4)]
        for page in range(4)
    ]
    write_text_pdf(tmp_path / "lockers.pdf", pages)
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / "lockers.pdf")
        found = [index.search_pages(f"Which locker has Ada {last}?")[0] for last in lasts]
        assert [(hit.page, hit.weak) for hit in found] == [(n, False) for n in (1, 2, 3, 4)]
        assert all(hit.weak for hit in index.search_pages("Which locker has Zed Quimby?"))
