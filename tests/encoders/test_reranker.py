import numpy as np
import pytest

from agentkit.encoders.presets import preset
from agentkit.encoders.reranker import Reranker

QUERY = "How much is the deposit?"


@pytest.fixture(scope="module")
def reranker():
    return Reranker(preset("cpu").reranker)


def test_scores_equal_the_librarys_own(reranker):
    import torch
    from sentence_transformers import CrossEncoder

    passages = ["A deposit is paid. It amounts to $900.", "Pets are not allowed."]
    reference = CrossEncoder(reranker.name, activation_fn=torch.nn.Identity())
    expected = reference.predict([(QUERY, passage) for passage in passages])
    assert np.allclose(reranker.score(QUERY, passages, 500), expected, atol=0.4)
    assert not reranker.is_multilingual


def test_long_input_is_read_within_the_budget(reranker):
    assert 0 < len(reranker.score("why " * 900, ["word " * 900] * 30, 600)) < 30
