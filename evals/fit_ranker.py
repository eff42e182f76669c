"""Refits the shipped ranker, and measures it with each set in turn left out of the fit.

    python evals/fit_ranker.py DATA WORK --write       # replaces agentkit/search/weights.json
    python evals/fit_ranker.py DATA WORK --measure     # after baselines.py; writes evals/results/
    python evals/fit_ranker.py DATA WORK --tune        # what `agentkit train ranker` gains

Run --write after any change to the features. WORK keeps the indexes and the reranker's scores.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from evidence_sets import (
    DISTANT,
    LANGUAGES,
    ORDINARY,
    PAGED,
    SAMPLE,
    family_of,
    measured_questions,
    open_index,
    questions_of,
    save_table,
)

import agentkit.search
from agentkit.evaluation import metrics
from agentkit.search.hits import search_evidence
from agentkit.search.page_hits import search_pages
from agentkit.search.ranker import shipped_ranker
from agentkit.training.ranker import sufficient
from agentkit.training.ranker_examples import collect, remembering, without
from agentkit.training.ranker_fitting import fit_ranker

FITTED = [*ORDINARY, *DISTANT, "musique", "xquad-en", "xquad-ru", "xquad-zh", *PAGED]
# Questions of a set that are asked again without their answers, and that tuning learns from.
STRUCK, TUNING = 40, 100
METHOD = """\
Each row is the default call (`index.search(question)`: five hits, the `cpu` preset), with weights \
fitted on all the other sets and none of that one. The other sets' candidates were gathered by \
weights that had seen all. The features, rules and settings were chosen with these sets in view. \
The generated set (`synthetic`) and LIMIT-small are in no fit and no choice. \
With 94 to 400 questions a set, a few points are noise."""
CREDIT = """\
The sets are samples, with their authors' labels, of CLAPnq (Rosenthal et al., 2025), FairytaleQA \
(Xu et al., 2022), AWS documentation (Gholami and Noori, 2021; the answers' places are \
model-labelled), QMSum with ExplainMeetSum (Zhong et al., 2021; Kim et al., 2023), PrivacyQA \
(Ravichander et al., 2019), NorQuAD (Ivanova et al., 2023), TAT-QA (Zhu et al., 2021), FeTaQA (Nan \
et al., 2022), ContractNLI (Koreeda and Manning, 2021), QASPER (Dasigi et al., 2021), COVID-QA \
(Möller et al., 2020), HotpotQA (Yang et al., 2018), MuSiQue (Trivedi et al., 2022), XQuAD \
(Artetxe et al., 2019) and LIMIT (Weller et al., 2025). context12 and the generated set are \
synthetic and model-labelled."""


class Bench:
    def __init__(self, data, work):
        self.data, self.work = data, work
        self.index = cache(lambda name: open_index(data, work, name))
        self.models = remembering(self.index(FITTED[0]).search_models())
        self.memory = work / "reranked.json"
        if self.memory.exists():
            self.models.reranker.known = dict(json.loads(self.memory.read_text()))
        self.examples = cache(self._examples)
        self.left_out = cache(self._left_out)

    def remember(self):
        self.memory.write_text(json.dumps(list(self.models.reranker.known.items())))

    def modes(self, ranker):
        """All models, then without the reranker, then with none."""
        full = replace(self.models, ranker=ranker)
        return full, replace(full, reranker=None), replace(full, reranker=None, encoder=None)

    def _examples(self, name):
        questions = questions_of(self.data, self.work, name, 50 if name in LANGUAGES else SAMPLE)
        full, vectors, keywords = self.modes(shipped_ranker())
        runs = [(full, questions), (vectors, questions[::3]), (keywords, questions[1::3])]
        if name in PAGED:
            runs = [(vectors, questions), (keywords, questions)]
        joined = defaultdict(list)
        for models, asked in runs:
            for stage, found in collect(self.index(name), asked, models).items():
                if name not in PAGED or stage in ("documents", "pages"):
                    joined[stage] += found
        self.remember()
        return joined

    def _left_out(self, family):
        """The ranker fitted on every other family of sets. Each family weighs the same."""
        families = defaultdict(lambda: defaultdict(list))
        for name in FITTED:
            for stage, found in self.examples(name).items():
                families[family_of(name)][stage] += found
        ranker = fit_ranker([examples for other, examples in families.items() if other != family])
        ranker.save(self.work / f"ranker-without-{family}.json")
        return ranker

    def evidence(self, name):
        """Sufficient, Answer@1, Sufficient without models, and weak with and without the answer."""
        index, questions = self.index(name), measured_questions(self.data, self.work, name)
        full, _, keywords = self.modes(
            self.left_out(family_of(name) if name in [*FITTED, *LANGUAGES] else None)
        )
        with index.read() as view:
            found = search(view, questions, full)
            struck = [search(without(view, q.targets), [q], full)[0] for q in questions[:STRUCK]]
        pairs = list(zip(questions, found, strict=True))
        self.remember()
        return {
            "questions": len(questions),
            "sufficient": percent(metrics.sufficient(q, hits) for q, hits in pairs),
            "first": percent(
                any(metrics.overlaps(r, h) for r in q.targets for h in hits[:1])
                for q, hits in pairs
            ),
            "keyword": percent(sufficient(index, questions, keywords)),
            "false_weak": percent(not hits or hits[0].weak for hits in found),
            "weak": percent(not hits or hits[0].weak for hits in struck),
        }

    def recall(self, name, questions, ranker, mode):
        """Each question's page recall at 10, and whether its first page is in the right file."""
        index = self.index(name)
        models = self.modes(ranker)[2 if mode == "keyword" else 1]
        encoder = None if mode == "keyword" else index.page_encoder
        with index.read() as view:
            texts = [question.text for question in questions]
            found = search_pages(
                view, texts, k=10, mode=mode, models=models, page_encoder=encoder, warn=print
            )
        return [
            (
                metrics.recall_at(
                    dict.fromkeys(q.pages, 1), [(h.document, h.page) for h in hits], 10
                ),
                bool(hits) and hits[0].document in q.documents,
            )
            for q, hits in zip(questions, found, strict=True)
        ]

    def pages(self, name):
        questions = [q for q in measured_questions(self.data, self.work, name) if q.pages]
        ranker = self.left_out(family_of(name))
        runs = [self.recall(name, questions, ranker, mode) for mode in ("hybrid", "keyword")]
        return [
            len(questions),
            *(percent(r for r, _ in run) for run in runs),
            percent(f for _, f in runs[0]),
        ]


def search(view, questions, models):
    return search_evidence(view, [q.text for q in questions], k=5, mode="hybrid", models=models)


def percent(values):
    return round(100 * fmean(value for value in values if value is not None), 1)


def measure(bench):
    figures = {}
    for name in [*ORDINARY, *DISTANT, "synthetic", *LANGUAGES]:
        figures[name] = bench.evidence(name)
        print(name, figures[name], flush=True)
    pages = {name: bench.pages(name) for name in PAGED}
    print(pages, flush=True)
    baselines = json.loads((bench.work / "baselines.json").read_text())
    for name, each in figures.items():
        each["recipe"] = max(baselines.get(name, {}).values(), default="")
    mean = {key: round(fmean(figures[n][key] for n in ORDINARY), 1) for key in figures[ORDINARY[0]]}
    figures = {
        **{n: figures[n] for n in ORDINARY},
        "Mean of those eight": mean | {"questions": ""},
    } | figures
    limit = questions_of(bench.data, bench.work, "limit-small", 200)
    with bench.index("limit-small").read() as view:
        found = search(view, limit, bench.modes(bench.left_out(None))[0])
    ranked = ([*dict.fromkeys(hit.document for hit in hits)] for hits in found)
    recall = percent(
        metrics.recall_at(dict.fromkeys(q.documents, 1), r, 2)
        for q, r in zip(limit, ranked, strict=True)
    )
    command = (
        "python evals/baselines.py DATA WORK && python evals/fit_ranker.py DATA WORK --measure"
    )
    save_table(
        "evidence",
        title="Evidence search",
        method=f"{METHOD} Sufficient is the percentage of questions whose answer and evidence are "
        "all within the first 2,000 characters read, and Answer@1 that whose first hit's sentence "
        "is an answer. The chunk recipe is the best of five for each set, on the same parsed text: "
        "LangChain's splitter at 1,000 characters, or at 400 with the title; bm25s alone or fused "
        "with all-MiniLM-L6-v2; and the top 20 reranked by ms-marco-MiniLM-L6-v2. On 200 questions "
        f"of LIMIT-small, document recall@2 is {recall}.\n\n{CREDIT}",
        command=command,
        columns=["Set", "Questions", "Chunk recipe", "agentkit", "Without models", "Answer@1"],
        rows=[
            [n, *(f[k] for k in ("questions", "recipe", "sufficient", "keyword", "first"))]
            for n, f in figures.items()
        ],
    )
    save_table(
        "weak",
        title="Weak matches",
        method="The percentage of questions whose first hit is weak, in the runs above. For the "
        f"first {STRUCK} questions of each set, the paragraphs with the labelled answer are then "
        "blanked out, with their words and vectors. Where a document says a thing twice, an "
        "unlabelled answer remains.",
        command=command,
        columns=["Set", "Weak with the answer there", "Weak with it removed"],
        rows=[[name, each["false_weak"], each["weak"]] for name, each in figures.items()],
    )
    save_table(
        "pages",
        title="Page search",
        method="Page recall at k=10 in percent, on answerable questions, with weights fitted with "
        "that whole set left out. The features were chosen with both sets in view. The baseline is "
        "the better of bm25s over pages and over titled chunks, on the same parsed text, OCR "
        'included. The untitled set lacks the `In "<title>": ` that opens each question. The sets '
        "are samples of FinanceBench (Islam et al., 2023) and MMLongBench-Doc (Ma et al., 2024).",
        command=command,
        columns=[
            "Set",
            "BM25",
            "Questions",
            "hybrid",
            "keyword",
            "First page in the right file",
        ],
        rows=[[name, max(baselines[name].values()), *pages[name]] for name in PAGED],
    )


def tune(bench):
    rows = []
    for name in [*ORDINARY, *DISTANT]:
        questions = sorted(
            questions_of(bench.data, bench.work, name, SAMPLE), key=lambda q: q.targets[:1]
        )
        if len(questions) <= TUNING:
            continue
        index, models = bench.index(name), bench.modes(bench.left_out(family_of(name)))[0]
        examples = collect(index, questions, models)
        before, after = [], []
        for third in range(3):
            held = questions[len(questions) * third // 3 : len(questions) * (third + 1) // 3]
            ids, held = {q.id for q in held}, [q for q in held if q.targets]
            taught = {
                s: [e for e in found if e.question not in ids] for s, found in examples.items()
            }
            before += sufficient(index, held, models)
            after += sufficient(
                index, held, replace(models, ranker=fit_ranker([taught], models.ranker))
            )
        rows.append(
            [name, percent(before), percent(after), round(percent(after) - percent(before), 1)]
        )
        print(rows[-1], flush=True)
        bench.remember()
    rows.append(["Mean", *(round(fmean(row[n] for row in rows), 1) for n in (1, 2, 3))])
    save_table(
        "ranker-tuning",
        title="Tuning the ranker to a set",
        method=f"Sufficient in percent on {SAMPLE} questions a set, in three folds by place "
        f"in the corpus. Tuning starts from the fit without that set. Each fold is scored after "
        f"tuning on the other two, about {TUNING} questions, as `agentkit train ranker` does. "
        "Its settings are the better of two tried on these sets.",
        command="python evals/fit_ranker.py DATA WORK --tune",
        columns=["Set", "Before", "Tuned", "Gain"],
        rows=rows,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of labelled sets")
    parser.add_argument("work", type=Path)
    for step in ("write", "measure", "tune"):
        parser.add_argument(f"--{step}", action="store_true")
    options = parser.parse_args()
    bench = Bench(options.data, options.work)
    if options.write:
        bench.left_out(None).save(Path(agentkit.search.__file__).with_name("weights.json"))
    if options.measure:
        measure(bench)
    if options.tune:
        tune(bench)


if __name__ == "__main__":
    main()
