import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentkit.scoring import maxsim as module
from agentkit.scoring.accelerator import device_kernel
from agentkit.scoring.maxsim import PageVectors, cpu_kernel, maxsim, token_maxima, top
from agentkit.scoring.products import Int8Matmul, narrow
from tests.support.maxsim import plain_maxsim, random_pages, unit


def scores_of(queries, vectors, rows=None):
    return maxsim(queries, vectors.rows if rows is None else rows, cpu_kernel(vectors.codes))


@given(
    pages=st.lists(st.integers(0, 140), min_size=1, max_size=12),
    queries=st.lists(st.integers(1, 9), min_size=1, max_size=4),
    seed=st.integers(0, 99),
)
def test_agrees_with_the_plain_formula(pages, queries, seed):
    pages, queries = random_pages(pages, seed=seed), random_pages(queries, seed=seed + 100)
    expected = [[plain_maxsim(query, page) for page in pages] for query in queries]
    found = scores_of(queries, PageVectors.from_floats(pages))
    np.testing.assert_allclose(found, expected, atol=0.02)


@given(st.lists(st.integers(1, 140), min_size=1, max_size=8), st.integers(0, 99))
def test_every_row_counts_for_its_own_page_alone(lengths, seed):
    lengths = np.array(lengths)
    codes = np.random.default_rng(seed).integers(-127, 128, (lengths.sum(), 8), dtype=np.int8)
    rows = PageVectors(codes, lengths, np.ones(len(lengths), np.float32)).rows
    # Each row is its own best match, or nearly, so one that is missed or misplaced shows.
    query = narrow(codes.astype(np.float32), fine=bool(seed % 2))
    [(_, found)] = cpu_kernel(codes)(query, rows)
    products = query.astype(np.int64) @ codes.T.astype(np.int64)
    np.testing.assert_array_equal(found, np.maximum.reduceat(products, rows.starts, axis=1))


@given(st.sampled_from([1, 7, 128, 4096]), st.booleans(), st.integers(0, 99))
def test_the_largest_codes_do_not_overflow(width, fine, seed):
    random = np.random.default_rng(seed)
    rows = random.choice(np.array([-127, 127], np.int8), (9, width))
    query = narrow(np.vstack([rows, random.normal(size=(3, width)) ** 5]), fine=fine)
    multiply, expected = Int8Matmul(query), rows.astype(np.int64) @ query.T
    assert np.array_equal(multiply(rows), expected)
    assert np.array_equal(multiply(rows, transposed=True), expected.T)
    # What processors without VNNI need, whichever this one is.
    assert np.abs(np.add.reduceat(multiply._digits.astype(int), range(0, width, 2))).max() <= 128


@pytest.mark.parametrize("threads", ["1", "3"])
def test_any_selection_of_pages_in_any_order_across_blocks(monkeypatch, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr(module, "_BLOCK_PRODUCTS", 32 * 50)
    vectors = PageVectors.from_floats(random_pages([30, 0, 70, 5, 120, 1, 44, 0]))
    queries = random_pages([5], seed=1)
    chosen = np.array([6, 0, 7, 4, 4, 3])
    np.testing.assert_array_equal(
        scores_of(queries, vectors, vectors.rows.take(chosen)),
        scores_of(queries, vectors)[:, chosen],
    )


def test_a_query_scores_alike_alone_and_in_a_batch():
    vectors = PageVectors.from_floats(random_pages([30, 70, 5]))
    queries = random_pages([1, 200, 32, 300, 7], seed=1)
    alone = np.concatenate([scores_of([query], vectors) for query in queries])
    np.testing.assert_array_equal(scores_of(queries, vectors), alone)


def test_a_negative_best_product_counts():
    query = random_pages([1])[0]
    pages = [-query, np.repeat(query, 9, axis=0)]
    assert scores_of([query], PageVectors.from_floats(pages))[0] == pytest.approx([-1, 1], abs=0.01)


def test_a_long_query_keeps_a_difference_that_bfloat16_sums_lose():
    basis = np.eye(256, dtype=np.float32)
    nearly = basis.copy()
    nearly[0] = unit(basis[0] + 0.3 * basis[1])
    close, exact = scores_of([basis], PageVectors.from_floats([nearly, basis]))[0]
    assert torch.tensor(close).bfloat16() == torch.tensor(exact).bfloat16()
    assert exact - close == pytest.approx(0.042, abs=0.01)


def test_scoring_changes_neither_vectors_nor_query():
    vectors, [query] = PageVectors.from_floats(random_pages([30, 70])), random_pages([5])
    vectors.codes.flags.writeable = query.flags.writeable = False
    before = vectors.codes.copy(), query.copy()
    scores_of([query], vectors)
    np.testing.assert_array_equal(vectors.codes, before[0])
    np.testing.assert_array_equal(query, before[1])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("rows_held", [0, 100, 10_000])
def test_the_device_kernel_agrees_however_little_fits(monkeypatch, device, rows_held):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setattr("agentkit.scoring.accelerator._BLOCK_ROWS", 64)
    vectors = PageVectors.from_floats(random_pages([30, 0, 12, 58, 5, 120, 44]))
    queries, rows = random_pages([5, 9], seed=1), vectors.rows.take(np.array([6, 0, 1, 3, 5]))
    kernel = device_kernel(vectors.codes, torch.device(device), budget=rows_held * 64)
    np.testing.assert_array_equal(maxsim(queries, rows, kernel), scores_of(queries, vectors, rows))


def test_restoring_and_storing_again_loses_nothing():
    vectors = PageVectors.from_floats(random_pages([30, 0, 70]))
    np.testing.assert_array_equal(PageVectors.from_floats(vectors.restore()).codes, vectors.codes)


def test_token_maxima_sum_to_the_score():
    vectors, [query] = PageVectors.from_floats(random_pages([30, 70])), random_pages([5], seed=1)
    np.testing.assert_allclose(
        token_maxima(query, vectors).sum(axis=0), scores_of([query], vectors)[0], rtol=1e-5
    )


def test_ties_go_by_position_and_blank_pages_never_rank():
    scores = np.array([1, 3, -np.inf, 1, 3, 1], np.float32)
    assert top(scores, 3).tolist() == [1, 4, 0]
    assert top(scores, 99).tolist() == [1, 4, 0, 3, 5]
