"""Retrievers and an agent that answer from documents, with evidence."""

from typing import TYPE_CHECKING

from agentkit.common.exports import export_lazily

if TYPE_CHECKING:
    from agentkit.agent import Agent as Agent
    from agentkit.agent import check_citations as check_citations
    from agentkit.agent.review_table import ReviewTable as ReviewTable
    from agentkit.agent.review_table import review_table as review_table
    from agentkit.display.highlighting import highlight as highlight
    from agentkit.encoders.protocol import ModelIdentity as ModelIdentity
    from agentkit.encoders.protocol import SentenceEncoder as SentenceEncoder
    from agentkit.errors import AgentkitError as AgentkitError
    from agentkit.evaluation import evaluate_retrieval as evaluate_retrieval
    from agentkit.federation import IndexGroup as IndexGroup
    from agentkit.index import Index as Index
    from agentkit.notebook.sentence_map import map_sentences as map_sentences
    from agentkit.notebook.source import show_source as show_source
    from agentkit.notebook.thumbnails import show_pages as show_pages
    from agentkit.notebook.widget import explore as explore
    from agentkit.notebook.word_matches import match_words as match_words
    from agentkit.readable import ReadableIndex as ReadableIndex
    from agentkit.results.answer import Answer as Answer
    from agentkit.results.answer import Citation as Citation
    from agentkit.results.documents import AddReport as AddReport
    from agentkit.results.documents import DocumentHit as DocumentHit
    from agentkit.results.explanation import Explanation as Explanation
    from agentkit.results.hits import Evidence as Evidence
    from agentkit.results.hits import Hit as Hit
    from agentkit.results.hits import PageHit as PageHit
    from agentkit.results.pictures import Picture as Picture
    from agentkit.tools import create_tools as create_tools
    from agentkit.tools.compressor import MaxSimCompressor as MaxSimCompressor
    from agentkit.tools.retrievers import EvidenceRetriever as EvidenceRetriever
    from agentkit.tools.retrievers import PageRetriever as PageRetriever

__version__ = "0.3.0"

# Each name is imported on first use, so that `import agentkit` and `--help` stay quick.
_EXPORTS = {
    "AddReport": "results.documents",
    "Agent": "agent",
    "AgentkitError": "errors",
    "Answer": "results.answer",
    "Citation": "results.answer",
    "DocumentHit": "results.documents",
    "Evidence": "results.hits",
    "EvidenceRetriever": "tools.retrievers",
    "Explanation": "results.explanation",
    "Hit": "results.hits",
    "Index": "index",
    "IndexGroup": "federation",
    "MaxSimCompressor": "tools.compressor",
    "ModelIdentity": "encoders.protocol",
    "PageHit": "results.hits",
    "PageRetriever": "tools.retrievers",
    "Picture": "results.pictures",
    "ReadableIndex": "readable",
    "ReviewTable": "agent.review_table",
    "SentenceEncoder": "encoders.protocol",
    "check_citations": "agent",
    "create_tools": "tools",
    "evaluate_retrieval": "evaluation",
    "explore": "notebook.widget",
    "highlight": "display.highlighting",
    "map_sentences": "notebook.sentence_map",
    "match_words": "notebook.word_matches",
    "review_table": "agent.review_table",
    "show_pages": "notebook.thumbnails",
    "show_source": "notebook.source",
}

export_lazily(__name__, _EXPORTS)
