import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from agentkit.scoring.quantization import int8_products, quantize


@given(st.integers(0, 3000), st.integers(1, 40), st.sampled_from([1, 7, 128, 384, 2048]))
def test_products_are_exact(rows, queries, width):
    random = np.random.default_rng(rows)
    left = random.integers(-127, 128, (rows * 8 // width, width), dtype=np.int8)
    right = random.integers(-127, 128, (queries, width), dtype=np.int8)
    products = int8_products(left, right)
    assert np.array_equal(products, left.astype(np.int64) @ right.T.astype(np.int64))


def test_cosines_match_the_plain_formula():
    vectors, queries = np.random.default_rng(0).normal(size=(2, 50, 384)).astype(np.float32)
    norms = np.linalg.norm(vectors, axis=1)[:, None] * np.linalg.norm(queries, axis=1)
    assert np.allclose(quantize(vectors).cosines(queries), vectors @ queries.T / norms, atol=0.003)


def test_a_zero_vector_scores_zero_and_native_int8_is_kept():
    stored = quantize(np.array([[0, 0, 0], [3, -40, 12]], dtype=np.float32))
    assert stored.codes.tolist() == [[0, 0, 0], [3, -40, 12]]
    assert stored.cosines(np.ones((1, 3), dtype=np.float32))[0, 0] == 0
