import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
# A JPEG in base64 starts with "/9j/".
ABSOLUTE_PATH = re.compile(r"""(?:[\s'"(=>]|\\n)(?!/9j/)((?:/[\w.-]+){2,}|[A-Z]:\\\\)""")


@NOTEBOOKS
def test_a_saved_notebook_holds_no_absolute_path(path):
    assert ABSOLUTE_PATH.findall(path.read_text("utf-8")) == []


@NOTEBOOKS
def test_a_notebook_runs_from_top_to_bottom(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells), "Commit it with its outputs."
    assert path.stat().st_size < 500_000

    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "notebooks").mkdir()
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path / "notebooks"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("text/html" in output.get("data", {}) for output in outputs)
    # Jupyter reports a view that fails to render as an output, and carries on.
    assert [output for output in outputs if output.output_type == "error"] == []
