"""Times agentkit beside its peers. Each row prints a table, and saves it in evals/results.

    python evals/speed.py DATA WORK [--rows ask text pdfs ...] [--size 0.2]

DATA holds the evaluation sets. What is slow to build is kept in WORK. Each row runs in a process of
its own. The peers need `pip install langchain-qdrant maxsim-cpu psutil reportlab`, and the row
`plaid`, which runs only if named, a Python that has fast-plaid.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from measuring import Clock, conditions

# For each row, its module.
ROWS = {
    **dict.fromkeys(["text", "pdfs", "edit", "large_inputs"], "speed_indexing"),
    **dict.fromkeys(["ask", "query", "large", "growth"], "speed_searching"),
    "interfaces": "speed_interfaces",
    "claims": "speed_claims",
    **dict.fromkeys(["pictures", "picture_search"], "speed_pictures"),
    **dict.fromkeys(["exact", "pruned", "page_growth", "plaid"], "speed_pages"),
}


def parse():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS)[:-1])
    parser.add_argument("--size", type=float, default=1, help="scales every input")
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--set", default="qasper", help="a set whose corpus is a folder of text")
    parser.add_argument("--paged-set", default="financebench", help="and one of PDFs")
    parser.add_argument("--page-model", help="for the rows of MaxSim, in place of the default")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 and VNNI; Linux only")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--plaid-python", default=sys.executable)
    parser.add_argument("--only", choices=ROWS, help=argparse.SUPPRESS)
    return parser, parser.parse_args()


def run_row(parser, options):
    Clock.processor, row = options.cpu_time, options.only
    print(row, flush=True)
    with tempfile.TemporaryDirectory(dir=options.work, ignore_cleanup_errors=True) as scratch:
        table = getattr(import_module(ROWS[row]), row)(options, Path(scratch))
    command = f"python evals/speed.py DATA WORK --rows {row}"
    for name, value in vars(options).items():
        local = name in ("data", "work", "rows", "only", "plaid_python")
        if not local and value != parser.get_default(name):
            command += f" --{name.replace('_', '-')}" + ("" if value is True else f" {value}")
    name = f"speed-{row.replace('_', '-')}"
    for applies, suffix, words in (
        (options.page_model, "other-model", f"of `{options.page_model}`"),
        (options.device == "cuda", "gpu", "on a GPU"),
    ):
        if applies:
            name, table.title = f"{name}-{suffix}", f"{table.title}, {words}"
    table.save(name, command, conditions(options.device))


def main():
    parser, options = parse()
    options.work.mkdir(parents=True, exist_ok=True)
    if options.only:
        return run_row(parser, options)
    environment = dict(os.environ)
    if options.avx2:
        environment["LD_PRELOAD"] = library = str(options.work.resolve() / "avx2_only.so")
        source = Path(__file__).with_name("avx2_only.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    command = [sys.executable, "-u", *sys.argv, "--only"]
    failed = [r for r in options.rows if subprocess.run([*command, r], env=environment).returncode]
    return f"These rows failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
