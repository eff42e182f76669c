import ast
from pathlib import Path

import pytest

import agentkit

PUBLIC = [
    "AddReport",
    "Agent",
    "AgentkitError",
    "Answer",
    "Citation",
    "DocumentHit",
    "Evidence",
    "EvidenceRetriever",
    "Explanation",
    "Hit",
    "Index",
    "IndexGroup",
    "MaxSimCompressor",
    "ModelIdentity",
    "PageHit",
    "PageRetriever",
    "Picture",
    "ReadableIndex",
    "ReviewTable",
    "SentenceEncoder",
    "check_citations",
    "create_tools",
    "evaluate_retrieval",
    "explore",
    "highlight",
    "map_sentences",
    "match_words",
    "review_table",
    "show_pages",
    "show_source",
]


def test_the_export_list():
    assert agentkit.__all__ == PUBLIC
    assert [getattr(agentkit, name).__name__ for name in PUBLIC] == PUBLIC
    assert set(PUBLIC) <= set(dir(agentkit))
    with pytest.raises(AttributeError):
        agentkit.Indx  # noqa: B018


def test_type_checkers_see_the_same_names():
    tree = ast.parse(Path(agentkit.__file__).read_text("utf-8"))
    imported = [node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)]
    assert sorted(filter(None, imported)) == PUBLIC


def test_the_api_page_covers_every_export():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    assert [name for name in PUBLIC if f"`{name}" not in page] == []
