import numpy as np
import pytest

from agentkit.scoring import scanner as module
from agentkit.scoring.maxsim import PageVectors
from agentkit.scoring.pruning import Cells
from agentkit.scoring.scanner import Scanner
from tests.support.maxsim import plain_maxsim

PAGES, ROWS = 400, 20


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(module, "PRUNE_ABOVE", 1000)
    monkeypatch.setattr(module, "UNCOVERED_LIMIT", 500)
    monkeypatch.setattr(module, "SHORTLIST_PAGES", 40)


@pytest.fixture(scope="module")
def pages():
    """Like real ones, these vectors gather around the words of a vocabulary."""
    random = np.random.default_rng(0)
    words = random.standard_normal((200, 64), np.float32)
    noise = random.standard_normal((PAGES, ROWS, 64), np.float32)
    return words[random.integers(200, size=(PAGES, ROWS))] + 0.3 * noise


@pytest.fixture
def vectors(pages):
    return PageVectors.from_floats(pages)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cells"


@pytest.fixture
def scanner(vectors, path):
    return Scanner(vectors.codes, cells=path)


def best(scanner, query, rows, limit=3, exact=False):
    return scanner.best([query], rows, limit, exact=exact)[0][0].tolist()


def first(vectors, count):
    return vectors.rows.take(np.arange(count))


def test_pruning_keeps_the_best_pages_with_their_exact_scores(scanner, vectors, pages, path):
    scanner.update_cells(vectors.rows)
    queries = list(pages[::10, :8])
    assert len(Cells.load(path).shortlist(queries[0], vectors.rows, 40)) == 40
    pruned = scanner.best(queries, vectors.rows, 3, exact=False)
    exact = scanner.scores(queries, vectors.rows)
    kept = [np.isin(np.argsort(-all)[:3], few) for all, (few, _) in zip(exact, pruned, strict=True)]
    assert np.mean(kept) >= 0.97
    for every, (found, scores) in zip(exact, pruned, strict=True):
        np.testing.assert_array_equal(scores, every[found])


def test_near_ties_are_ordered_as_by_the_plain_formula(pages):
    # One large number leaves int8 few steps for the rest, as in a light word of a query.
    padded = PageVectors.from_floats(np.pad(pages, [(0, 0), (0, 0), (0, 1)]))
    queries = np.pad(pages[::20, :8], [(0, 0), (0, 0), (0, 1)], constant_values=60)
    found = Scanner(padded.codes).best(list(queries), padded.rows, 5, exact=True)
    for query, (best, scores) in zip(queries, found, strict=True):
        plain = np.array([plain_maxsim(query, page) for page in padded.restore()])
        np.testing.assert_allclose(scores, plain[best], atol=0.002)
        np.testing.assert_allclose(scores, np.sort(plain)[::-1][:5], atol=0.002)


def test_a_small_addition_is_found_without_touching_the_cells(scanner, vectors, pages, path):
    scanner.update_cells(first(vectors, 390))
    before = path.read_bytes()
    scanner.update_cells(vectors.rows)
    assert path.read_bytes() == before
    assert best(scanner, pages[395, :8], vectors.rows)[0] == 395


def test_a_large_addition_extends_the_cells_with_the_same_centroids(scanner, vectors, path):
    scanner.update_cells(first(vectors, 200))
    centroids = Cells.load(path).centroids
    scanner.update_cells(vectors.rows)
    cells = Cells.load(path)
    at_once = Cells.train(vectors.codes, first(vectors, 200)).extended(vectors.codes, vectors.rows)
    np.testing.assert_array_equal(cells.centroids, centroids)
    np.testing.assert_array_equal(cells.members, at_once.members)
    assert not len(cells.uncovered(vectors.rows))


def test_centroids_are_drawn_anew_after_much_growth(scanner, vectors, path):
    scanner.update_cells(first(vectors, 60))
    scanner.update_cells(vectors.rows)
    assert Cells.load(path).trained_on == PAGES * ROWS


def test_pages_left_out_of_the_rows_are_never_returned(scanner, vectors, pages):
    scanner.update_cells(vectors.rows)
    visible = np.arange(PAGES)[::-2]
    rows = vectors.rows.take(visible)
    assert visible[best(scanner, pages[7, :8], rows)[0]] == 7
    assert len(best(scanner, pages[8, :8], rows, limit=150)) == 150


def test_nothing_is_built_for_a_small_index(scanner, vectors, path):
    scanner.update_cells(first(vectors, 40))
    assert not path.exists()


@pytest.mark.parametrize("damage", [lambda b: b[:500], lambda b: b[:900] + b"x" * 9 + b[909:]])
def test_damaged_cells_are_named_and_rebuilt(scanner, vectors, pages, path, caplog, damage):
    scanner.update_cells(vectors.rows)
    path.write_bytes(damage(path.read_bytes()))
    reopened = Scanner(vectors.codes, cells=path)
    query = pages[7, :8]
    assert best(reopened, query, vectors.rows) == best(reopened, query, vectors.rows, exact=True)
    assert str(path) in caplog.text
    reopened.update_cells(vectors.rows)
    assert Cells.load(path) is not None
