"""How soon `agentkit serve` answers, and the cost of checking a folder and of labelling files.

    python evals/starting.py FOLDER

FOLDER should take a while to index, as a few long PDFs do.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from agentkit import Index

RESULTS = Path(__file__).parent / "results" / "starting.json"
METHOD = (
    "The server is started over stdio with the default models, on a folder of {files} files "
    "({megabytes:.0f} MB) that has no index yet, and timed from its start. The other rows use "
    "generated one-line files and the `keyword` preset. Wall time is only meaningful on an idle "
    "machine; the load average was {load:.1f} on {cores} cores."
)


async def serving(folder, index):
    arguments = ["-m", "agentkit", "serve", str(folder), "--index", str(index)]
    server = StdioServerParameters(
        command=sys.executable, args=arguments, env=psutil.Process().environ()
    )
    began = time.perf_counter()
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        [process] = psutil.Process().children()
        rows = []
        for name, step in (
            ("`initialize`", session.initialize),
            ("the tool list", session.list_tools),
        ):
            await step()
            spent = sum(process.cpu_times()[:2])
            rows.append([f"`serve` answers {name}", time.perf_counter() - began, spent])
    return rows


def unchanged(home, files):
    folder = home / f"files{files}"
    for number in range(files):
        (folder / str(number % 100)).mkdir(parents=True, exist_ok=True)
        (folder / str(number % 100) / f"{number}.txt").write_text(f"The rent is {number}.")
    time.sleep(2)  # Newer files are hashed again, since their times prove nothing yet.
    with Index(home / f"index{files}", preset="keyword") as index:
        index.add(folder)
    command = [sys.executable, "-m", "agentkit", "index", folder, "--index", index.path]
    began, before = time.perf_counter(), sum(psutil.Process().cpu_times()[2:4])
    subprocess.run(command, check=True, capture_output=True)
    spent = sum(psutil.Process().cpu_times()[2:4]) - before
    return [f"`agentkit index`, {files:,} unchanged files", time.perf_counter() - began, spent]


def labelling(home, files):
    folder = home / f"labelled{files}"
    folder.mkdir()
    for number in range(files):
        (folder / f"{number}.txt").write_text(f"The rent is {number}.")
    with Index(home / f"labels{files}", preset="keyword") as index:
        began, before = time.perf_counter(), time.process_time()
        for path in sorted(folder.iterdir()):
            index.add(path, metadata={"customer": path.stem})
        wall, spent = time.perf_counter() - began, time.process_time() - before
    return [f"`add`, {files:,} labelled files, a call for each", wall, spent]


def main(folder):
    with tempfile.TemporaryDirectory() as home:
        rows = asyncio.run(serving(folder, Path(home, "index")))
        rows += [unchanged(Path(home), files) for files in (10, 1000, 10_000)]
        rows += [labelling(Path(home), files) for files in (100, 1000)]
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    table = {
        "title": "Starting up",
        "method": METHOD.format(
            files=len(sizes),
            megabytes=sum(sizes) / 1e6,
            load=psutil.getloadavg()[0],
            cores=psutil.cpu_count(),
        ),
        "command": "python evals/starting.py FOLDER",
        "columns": ["Step", "Seconds", "CPU seconds"],
        "rows": [[name, round(wall, 2), round(spent, 2)] for name, wall, spent in rows],
    }
    RESULTS.write_text(json.dumps(table, indent=1) + "\n", "utf-8")
    print(*table["rows"], sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
