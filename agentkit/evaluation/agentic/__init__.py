"""Run an agent over a benchmark, save its answers, score them and compare runs."""

from agentkit.evaluation.agentic.benchmark import load_benchmark, sample_benchmark
from agentkit.evaluation.agentic.experiment import Experiment
from agentkit.evaluation.agentic.judges import load_judge
from agentkit.evaluation.agentic.records import Prices
from agentkit.evaluation.agentic.report import report_html
from agentkit.evaluation.agentic.run import SavedRun
from agentkit.evaluation.agentic.scoring import compare, score
from agentkit.evaluation.agentic.settings import ExperimentSettings as Settings

__all__ = [
    "Experiment",
    "Prices",
    "SavedRun",
    "Settings",
    "compare",
    "load_benchmark",
    "load_judge",
    "report_html",
    "sample_benchmark",
    "score",
]
