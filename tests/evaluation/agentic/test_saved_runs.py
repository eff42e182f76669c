"""Runs of format 1, with the comparisons that the release which saved them made of them."""

import json
import zipfile
from pathlib import Path

import pytest

from agentkit.evaluation import agentic
from agentkit.evaluation.agentic.records import digest, stored

SAVED = Path(__file__).parents[2] / "data" / "runs-format-1.zip"


@pytest.mark.parametrize("name", ["browsecomp", "madqa", "own"])
def test_a_saved_run_keeps_its_figures(tmp_path, monkeypatch, name):
    with zipfile.ZipFile(SAVED) as archive:
        archive.extractall(tmp_path / "saved")
    monkeypatch.chdir(tmp_path)
    comparison = agentic.compare([f"saved/{name}/{each}" for each in ("agentkit", "bm25")])
    # The figures for lists are new.
    now = json.loads(
        json.dumps(comparison.to_dict()),
        object_hook=lambda part: {k: v for k, v in part.items() if not k.startswith("list_")},
    )
    for retriever, summary in now["runs"].items():
        summary["run"] = f"saved/{name}/{retriever}"
        for part in (summary, *summary["by_hop_type"].values()):
            assert part["metrics"].pop("citation_support") is None
            assert part["metrics"].pop("citation_unconfirmed") is None
    assert now == json.loads(Path(f"saved/{name}.json").read_text())
    run = comparison.scores[0].run
    assert digest(list(map(stored, run.questions))) == run.setup.benchmark.questions
    assert "bm25" in agentic.report_html(comparison)
