"""Whether search is as good on ONNX Runtime as on OpenVINO, which rounds more finely.

    python evals/runtimes.py DATA WORK

Both run on any processor. Indexes are kept in WORK.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

from evidence_sets import SAMPLE, open_index, questions_of, save_table
from fit_ranker import percent

from agentkit.encoders import runtime
from agentkit.evaluation.metrics import sufficient

RUNTIMES = {"OpenVINO": runtime.OpenVino, "ONNX Runtime": runtime.OnnxRuntime}
SETS = ["synthetic", "fairytaleqa", "privacyqa", "qasper", "hotpotqa"]
METHOD = (
    "Sufficient with the default call, each runtime on an index that it built. The shipped ranker "
    "was fitted on all but `synthetic`, so these figures compare the runtimes and nothing else; "
    "[Evidence search](#evidence-search) has the quality, and credits the sets."
)


def row(data, work, name):
    questions, found = questions_of(data, work, name, SAMPLE), []
    for kind in RUNTIMES.values():
        (folder := work / kind.__name__).mkdir(exist_ok=True)
        with (
            patch.object(runtime, "best_runtime", return_value=kind),
            open_index(data, folder, name) as index,
        ):
            found.append([index.search(question.text) for question in questions])
    scores = [percent(map(sufficient, questions, each)) for each in found]
    firsts = [[[(h.document, h.start) for h in hits[:1]] for hits in each] for each in found]
    return [name, len(questions), *scores, percent(a == b for a, b in zip(*firsts, strict=True))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options, rows = parser.parse_args(), []
    options.work.mkdir(parents=True, exist_ok=True)
    for name in SETS:
        rows.append(row(options.data, options.work, name))
        print(*rows[-1], flush=True)
    save_table(
        "runtimes",
        title="The two runtimes",
        method=METHOD,
        command="python evals/runtimes.py DATA WORK",
        columns=["Set", "Questions", *RUNTIMES, "Same first hit"],
        rows=rows,
    )


if __name__ == "__main__":
    main()
