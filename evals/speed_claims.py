"""The row of speed.py that times the claim check."""

from dataclasses import replace

import numpy as np
from chunk_recipe import precisions
from claim_support import about_passages, outcome
from measuring import Table, in_turns

from agentkit.agent.checking.entailment import DEFAULT_MODEL, load_entailment_model
from agentkit.encoders.forward import TorchEngine
from agentkit.encoders.loading import quiet_transformers


def claims(options, scratch):
    from transformers import AutoModelForSequenceClassification

    cases = list(about_passages())[:: round(14 / options.size)]
    table = Table(
        "Checking a claim",
        f"`check_citations` on {len(cases)} short answers, with `{DEFAULT_MODEL}`. The peers are "
        "the same check with the model run by transformers. On a CPU ours runs in int8.",
        "Verdicts as in float32",
    )
    model = load_entailment_model(DEFAULT_MODEL)
    forwards = {"agentkit": model.forward}
    for dtype in precisions(options):
        with quiet_transformers():
            peer = AutoModelForSequenceClassification.from_pretrained(
                model.forward.folder, dtype=dtype
            )
        engine = TorchEngine(peer.to(options.device), "logits")
        forwards[f"transformers, {dtype}"] = replace(model.forward, engine=engine)

    def check(forward, case):
        model.forward = forward
        return outcome(case, None)[0]

    runs = {name: lambda case, each=each: check(each, case) for name, each in forwards.items()}
    times = in_turns(runs, cases)
    for name, (taken, verdicts) in times.items():
        same = (np.array(verdicts) == times["transformers, float32"][1]).sum()
        ours = name != "agentkit" and times["agentkit"][0]
        table.add(name, taken, ours=ours, remark=f"{same} of {len(cases)}")
    return table
