"""Refits the shipped ranker, and measures it with each set in turn left out of the fit.

    python evals/fit_ranker.py DATA WORK --write       # replaces agentkit/search/weights.json
    python evals/fit_ranker.py DATA WORK --measure     # after baselines.py; writes evals/results/
    python evals/fit_ranker.py DATA WORK --tune        # what `agentkit train ranker` gains

Run --write after any change to the features. WORK keeps the indexes and the reranker's scores, and
also `examples-*` and `outcomes-*`: delete those after such a change.
"""

import argparse
import json
import pickle
import random
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from evidence_sets import (
    DISTANT,
    ECHOED,
    LANGUAGES,
    ORDINARY,
    PAGED,
    SAMPLE,
    SMALL_SAMPLE,
    TYPED,
    family_of,
    measured_questions,
    open_index,
    questions_of,
    save_table,
    styled_questions,
    unanswerable_questions,
    untitled,
)
from question_styles import STYLES

import agentkit.search
from agentkit.evaluation import metrics
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.search.hits import search_evidence
from agentkit.search.page_hits import search_pages
from agentkit.search.ranker import shipped_ranker
from agentkit.training.ranker import sufficient
from agentkit.training.ranker_examples import collect, remembering, without
from agentkit.training.ranker_fitting import fit_ranker

ENGLISH = [
    name
    for name in [*ORDINARY, *TYPED, *DISTANT]
    if name not in ("norquad-news", "fetaqa", "covid-qa")
]
MEASURED = [*ORDINARY, *TYPED, *DISTANT, f"qed{ECHOED}", "synthetic", *LANGUAGES]
# Sets that are too easy to teach anything, or that repeat another.
UNFITTED = ["fetaqa", "qed", "covid-qa", "xquad-en", "synthetic"]
FITTED = [name for name in [*MEASURED, "musique", *PAGED] if name not in UNFITTED]
# Their questions make sense, and have one answer, without the name of a document.
SELF_CONTAINED = [
    "clapnq",
    "aws-docs",
    "medquad",
    "squad2",
    "techqa",
    "evidence-inference",
    "tat-qa",
]
# Families of sets are left out of the fit in this many groups.
FOLDS = 5
# Questions of a set that are asked in each other style, again without their answers, of another
# set's documents, and that have no answer.
TUNING = 100
STYLED, STRUCK, STRAY, UNANSWERABLE = 8, 40, 4, 60
METHOD = f"""\
Each row is the default call (`index.search(question)`: five hits, the `cpu` preset), \
with weights fitted without that set: the sets are left out in {FOLDS} groups. \
The other sets' candidates were gathered by weights that had seen all. The features, rules and \
settings were chosen with these sets in view. The generated set (`synthetic`) and LIMIT-small are \
in no fit. Of `medquad` and `evidence-inference`, 130 and 45 documents are indexed. \
With so few questions a set, differences under ten points may be noise. These are fresh fits, \
and [the shipped weights](architecture.md#refit-the-ranker-and-publish-figures) are not: they \
have seen most of these sets."""
CREDIT = """\
The sets are samples, with their authors' labels, of CLAPnq (Rosenthal et al., 2025), FairytaleQA \
(Xu et al., 2022), AWS documentation (Gholami and Noori, 2021; the answers' places are \
model-labelled), QMSum with ExplainMeetSum (Zhong et al., 2021; Kim et al., 2023), PrivacyQA \
(Ravichander et al., 2019), NorQuAD (Ivanova et al., 2023), TAT-QA (Zhu et al., 2021), FeTaQA (Nan \
et al., 2022), ContractNLI (Koreeda and Manning, 2021), QASPER (Dasigi et al., 2021), COVID-QA \
(Möller et al., 2020), HotpotQA (Yang et al., 2018), MuSiQue (Trivedi et al., 2022), XQuAD \
(Artetxe et al., 2019), TechQA (Castelli et al., 2020), QED (Lamm et al., 2021), ePQA (Shen et \
al., 2023), MedQuAD (Ben Abacha and Demner-Fushman, 2019), Evidence Inference (DeYoung et al., \
2020), SQuAD 2.0 (Rajpurkar et al., 2018), PIAF (Keraron et al., 2020) and LIMIT \
(Weller et al., 2025). context12 and the generated set are \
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

    def fitted_questions(self, name):
        """The set's questions in every style, and some that it does not answer."""
        data, work = self.data, self.work
        questions = questions_of(
            data, work, name, None if name in PAGED else 50 if name in LANGUAGES else SMALL_SAMPLE
        )
        if name in ENGLISH:
            for style in STYLES[1:]:
                questions += styled_questions(data, work, name, style, STYLED)
            stray = questions_of(
                data, work, "qed" if name in ("aws-docs", "techqa") else "aws-docs"
            )
            questions += [
                LabelledQuestion(id=f"{q.id} stray", text=q.text, unanswerable=True)
                for q in random.Random(name).sample(stray, STRAY)
            ]
        return questions + unanswerable_questions(data, name, UNANSWERABLE // 2)

    def _examples(self, name):
        saved = self.work / f"examples-{name}.pickle"
        if saved.exists():
            return pickle.loads(saved.read_bytes())
        questions = self.fitted_questions(name)
        full, vectors, keywords = self.modes(shipped_ranker())
        runs = [(full, questions), (vectors, questions[::2]), (keywords, questions[1::2])]
        if name in PAGED:
            runs = [(vectors, questions), (keywords, questions)]
        joined = defaultdict(list)
        for models, asked in runs:
            for stage, found in collect(self.index(name), asked, models).items():
                if name not in PAGED or stage in ("documents", "pages"):
                    joined[stage] += found
        self.remember()
        saved.write_bytes(pickle.dumps(joined))
        return joined

    def among_few(self, name):
        """Examples for `weak` from a few documents at a time, as in a small collection."""
        saved, found = self.work / f"examples-few-{name}.pickle", []
        if saved.exists():
            return pickle.loads(saved.read_bytes())
        questions = questions_of(self.data, self.work, name, SMALL_SAMPLE)
        questions = [replace(q, text=untitled(q.text)) for q in questions]
        for size in (1, 2, 4, 6):
            chosen = random.Random(size).sample(questions, len(questions))
            documents = sorted({document for q in chosen[:size] for document in q.documents})
            asked = [q for q in chosen if {*q.documents} <= {*documents}][:4]
            others = [q for q in chosen if not {*q.documents} & {*documents}][: len(asked) + 1]
            asked += [
                LabelledQuestion(id=f"{q.id} stray", text=q.text, unanswerable=True) for q in others
            ]
            for models in self.modes(shipped_ranker()):
                found += collect(self.index(name), asked, models, {"document": documents})[
                    "answered"
                ]
        self.remember()
        saved.write_bytes(pickle.dumps({"answered": found}))
        return {"answered": found}

    def _left_out(self, fold):
        """The ranker fitted on the families of the other folds. Each family weighs the same."""
        families = defaultdict(lambda: defaultdict(list))
        for name in FITTED:
            for stage, found in self.examples(name).items() if fold_of(name) != fold else ():
                families[family_of(name)][stage] += found
        for name in (name for name in SELF_CONTAINED if fold_of(name) != fold):
            families[f"few of {name}"] = self.among_few(name)
        ranker = fit_ranker(list(families.values()))
        ranker.save(self.work / f"ranker-without-{fold}.json")
        return ranker

    def held_out(self, name):
        return self.modes(self.left_out(fold_of(name)))

    def asked(self, name, questions, mode=0):
        """For each question: Sufficient, whether the first hit answers, and whether it is weak."""
        with self.index(name).read() as view:
            found = search(view, questions, self.held_out(name)[mode])
        return [
            (
                metrics.sufficient(q, hits),
                any(metrics.overlaps(r, h) for r in q.targets for h in hits[:1]),
                not hits or hits[0].weak,
            )
            for q, hits in zip(questions, found, strict=True)
        ]

    def evidence(self, name):
        """A set's outcomes in each style, without models, and where the answer is not there."""
        saved = self.work / f"outcomes-{name}.json"
        if saved.exists():
            return json.loads(saved.read_text())
        data, work = self.data, self.work
        questions = measured_questions(data, work, name)
        found = {"plain": self.asked(name, questions), "keyword": self.asked(name, questions, 2)}
        for style in STYLES[1:] if name in ENGLISH else ():
            styled = styled_questions(data, work, name, style, STYLED)
            plain = dict(zip((q.id for q in questions), found["plain"], strict=True))
            found[style] = self.asked(name, styled)
            found[f"{style}, plain"] = [plain[q.id.removesuffix(f" {style}")] for q in styled]
        found["unanswerable"] = self.asked(name, unanswerable_questions(data, name, UNANSWERABLE))
        with self.index(name).read() as view:
            struck = [
                search(without(view, q.targets), [q], self.held_out(name)[0])[0]
                for q in questions_of(data, work, name, STRUCK)
            ]
        found["struck"] = [(None, False, not hits or hits[0].weak) for hits in struck]
        self.remember()
        saved.write_text(json.dumps(found))
        return found

    def recall(self, name, questions, mode):
        """For each question: page recall at 10, and whether the first page is right, and weak."""
        index, models = self.index(name), self.held_out(name)[2 if mode == "keyword" else 1]
        encoder = None if mode == "keyword" else index.page_encoder
        with index.read() as view:
            texts = [question.text for question in questions]
            found = search_pages(
                view, texts, k=10, mode=mode, models=models, page_encoder=encoder, warn=print
            )
        ranked = [[(hit.document, hit.page) for hit in hits] for hits in found]
        return [
            (
                metrics.recall_at(dict.fromkeys(q.pages, 1), pages, 10),
                metrics.recall_at(dict.fromkeys(q.pages, 1), pages, 1),
                not hits or hits[0].weak,
            )
            for q, hits, pages in zip(questions, found, ranked, strict=True)
        ]

    def pages(self, name):
        questions = [q for q in measured_questions(self.data, self.work, name) if q.pages]
        hybrid, keyword = (rates(self.recall(name, questions, m)) for m in ("hybrid", "keyword"))
        self.remember()
        return [len(questions), hybrid[0], keyword[0], hybrid[1], keyword[1], hybrid[2]]


def fold_of(name):
    families = list(dict.fromkeys(map(family_of, FITTED)))
    return families.index(family_of(name)) % FOLDS if family_of(name) in families else None


def search(view, questions, models):
    return search_evidence(view, [q.text for q in questions], k=5, mode="hybrid", models=models)


def percent(values):
    known = [value for value in values if value is not None]
    return round(100 * fmean(known), 1) if known else ""


def rates(outcomes):
    return [percent(outcome[at] for outcome in outcomes) for at in range(3)]


def measure(bench):
    found = {}
    for name in MEASURED:
        found[name] = bench.evidence(name)
        print(name, {kind: rates(each) for kind, each in found[name].items()}, flush=True)
    baselines = json.loads((bench.work / "baselines.json").read_text())
    command = (
        "python evals/baselines.py DATA WORK && python evals/fit_ranker.py DATA WORK --measure"
    )

    def with_mean(rows):
        """The rows, with the mean of the ordinary sets after those."""
        columns = list(zip(*rows[: len(ORDINARY)], strict=True))[1:]
        means = ["" if "" in column else round(fmean(column), 1) for column in columns]
        return [
            *rows[: len(ORDINARY)],
            ["Mean of those eight", "", *means[1:]],
            *rows[len(ORDINARY) :],
        ]

    limit = questions_of(bench.data, bench.work, "limit-small", SAMPLE)
    with bench.index("limit-small").read() as view:
        hits = search(view, limit, bench.held_out("limit-small")[0])
    recall = percent(
        metrics.recall_at(
            dict.fromkeys(q.documents, 1), [*dict.fromkeys(h.document for h in each)], 2
        )
        for q, each in zip(limit, hits, strict=True)
    )
    save_table(
        "evidence",
        title="Evidence search",
        method=f"{METHOD} Sufficient is the percentage of questions whose answer and evidence are "
        "all within the first 2,000 characters read, and Answer@1 that whose first hit's sentence "
        "is an answer. The chunk recipe is the best of five for each set, on the same parsed text: "
        "LangChain's splitter at 1,000 characters, or at 400 with the title; bm25s alone or fused "
        "with all-MiniLM-L6-v2; and the top 20 reranked by ms-marco-MiniLM-L6-v2. `qed-echoed` "
        "adds to 250 of QED's documents a reference, legend or title that repeats each question. "
        f"On {SAMPLE} questions of LIMIT-small, document recall@2 is {recall}.\n\n{CREDIT}",
        command=command,
        columns=["Set", "Questions", "Chunk recipe", "agentkit", "Without models", "Answer@1"],
        rows=with_mean(
            [
                [name, len(f["plain"]), max(baselines.get(name, {}).values(), default=""), *scores]
                for name, f in found.items()
                for plain in [rates(f["plain"])]
                for scores in [(plain[0], rates(f["keyword"])[0], plain[1])]
            ]
        ),
    )
    save_table(
        "styles",
        title="Styles of question",
        method=f"{STYLED} questions of each of the {len(ENGLISH)} English sets above are rewritten "
        "by rule in each style: lower case without punctuation; their keywords alone; with a slip "
        "in two words; and after a story of one to six sentences, which may hold the question's "
        "subject. The stories are model-written, and the fit used the same ones on other sets.",
        command=command,
        columns=[
            "Style",
            "Questions",
            "Sufficient",
            "As first written",
            "Weak",
            "As first written",
        ],
        rows=[
            [
                style,
                len(styled),
                rates(styled)[0],
                rates(plain)[0],
                rates(styled)[2],
                rates(plain)[2],
            ]
            for style in STYLES[1:]
            for styled in [[each for name in ENGLISH for each in found[name][style]]]
            for plain in [[each for name in ENGLISH for each in found[name][f"{style}, plain"]]]
        ],
    )
    save_table(
        "weak",
        title="Weak matches",
        method="The percentage of questions whose first hit is weak, in the runs above. For "
        f"{STRUCK} questions of each set, the paragraphs with the labelled answer are then "
        "blanked out, with their words and vectors. Where a document says a thing twice, an "
        f"unlabelled answer remains. Three sets also have questions, of which {UNANSWERABLE} at "
        "most are asked, to which people found no answer.",
        command=command,
        columns=[
            "Set",
            "Questions",
            "Weak with the answer there",
            "Weak with it removed",
            "Weak where there is none",
        ],
        rows=with_mean(
            [
                [
                    name,
                    len(f["plain"]),
                    *(rates(f[k])[2] for k in ("plain", "struck", "unanswerable")),
                ]
                for name, f in found.items()
            ]
        ),
    )
    pages = {name: bench.pages(name) for name in PAGED}
    print(pages, flush=True)
    save_table(
        "pages",
        title="Page search",
        method="Page recall in percent, at k=10 unless it says @1, on answerable questions, "
        "with weights "
        "fitted with that whole set left out, and so all of its companies. The features were "
        "chosen with these sets in view. The baseline is "
        "the better of bm25s over pages and over titled chunks, on the same parsed text, OCR "
        'included. The untitled set lacks the `In "<title>": ` that opens each question. The sets '
        "are samples of FinanceBench (Islam et al., 2023), MMLongBench-Doc (Ma et al., 2024) and "
        "SROIE (Huang et al., 2019), whose questions are made by rule.",
        command=command,
        columns=[
            "Set",
            "BM25",
            "Questions",
            "hybrid",
            "keyword",
            "hybrid @1",
            "keyword @1",
            "Weak",
        ],
        rows=[
            [name, max(baselines.get(name, {}).values(), default=""), *pages[name]]
            for name in PAGED
        ],
    )


def tune(bench):
    rows = []
    for name in [*ORDINARY, *DISTANT]:
        questions = sorted(
            questions_of(bench.data, bench.work, name, SAMPLE), key=lambda q: q.targets[:1]
        )
        if len(questions) <= TUNING:
            continue
        index, models = bench.index(name), bench.held_out(name)[0]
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
