"""The package as it is installed: whole, true to its dependencies, and usable offline."""

import ast
import os
import socket
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from agentkit import Agent, Index

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
QUESTION = "When does the lease of 5 Park Avenue end?"


def python(*arguments, cwd, status=0, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == status, done.stderr
    return done


def files_of(package):
    files = (path.relative_to(package) for path in package.rglob("*") if path.is_file())
    return {path for path in files if "__pycache__" not in path.parts}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(origin, leases, tmp_path):
    if origin == "wheel":
        python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
        [wanted] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        wanted = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("This copy is not a git checkout.")
    site, page = tmp_path / "site", tmp_path / "answer.html"
    options = "--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", site
    python("-m", "pip", "install", *options, wanted, cwd=tmp_path)
    assert (site / "agentkit" / "py.typed").exists()
    if origin == "wheel":
        assert files_of(site / "agentkit") == files_of(ROOT / "agentkit")

    script = f"""
import agentkit, importlib.metadata
assert agentkit.__file__.startswith({str(site)!r})
[command] = importlib.metadata.distribution("agentkit").entry_points
raise SystemExit(command.load()())
"""
    arguments = "ask", QUESTION, leases, "--preset", "keyword", "--index", "index", "--html", page
    done = python("-c", script, *arguments, cwd=tmp_path, PYTHONPATH=str(site))
    assert "30 June 2027" in done.stdout
    assert "30 June 2027" in page.read_text("utf-8")


def test_the_declared_dependencies_are_those_that_the_source_imports():
    modules = set()
    for path in (ROOT / "agentkit").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    owners = packages_distributions()
    imported = {
        module: set(map(canonicalize_name, owners[module]))
        for module in modules - sys.stdlib_module_names - {"agentkit"}
    }
    plain = names_in(PROJECT["dependencies"])
    extras = PROJECT["optional-dependencies"]
    declared = plain.union(*(names_in(extras[name]) for name in extras if name != "dev"))
    assert [module for module, names in imported.items() if not names & declared] == []
    # rapidocr and transformers load these without requiring them.
    assert plain.difference(*imported.values()) == {"accelerate", "peft", "torchvision"}


def names_in(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


def test_after_one_download_nothing_reaches_for_the_network(tmp_path, monkeypatch):
    (tmp_path / "tea.txt").write_text("Tea costs $3. Coffee costs $4.")

    def ask(name):
        with Index(tmp_path / name) as index:
            index.add(tmp_path / "tea.txt", pages=True)
            return Agent(index).ask("What is the price of tea?").text, index.search_pages("tea")

    online = ask("online")
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("The network is down.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    assert ask("offline") == online
    assert attempts == []


def test_a_model_that_cannot_be_downloaded_says_what_to_do(leases, tmp_path):
    arguments = "ask", QUESTION, leases / "lease-03.md", "--index", tmp_path / "index"
    empty = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    done = python("-m", "agentkit", *arguments, cwd=tmp_path, status=1, **empty)
    [line] = done.stderr.splitlines()
    assert "download" in line
    assert "keyword" in line
