"""Brings a store in step with one source."""

from dataclasses import replace

from agentkit.encoders import sentences
from agentkit.indexing.models import Models
from agentkit.indexing.page_stage import PageStage, lacking_pages
from agentkit.indexing.plan import make_plan
from agentkit.indexing.progress import Listener
from agentkit.indexing.request import Request
from agentkit.indexing.text_stage import TextStage
from agentkit.results.documents import AddReport
from agentkit.results.filter import Filter
from agentkit.store.protocol import UNFINISHED_RECORD, Store, unfinished_roots


def synchronise(
    store: Store, models: Models, request: Request, listener: Listener | None
) -> AddReport:
    report = AddReport()
    with store.write() as writer:
        with store.read(Filter()) as view:
            models.follow(view, store.location)
            request = replace(request, ocr_language=models.settings.ocr_language)
            request = request.recalled(view, writer)
            unfinished = unfinished_roots(view)
        spent = models.usage()
        models.save(writer)
        encodes = models.settings.sentence_model is not None
        plan = make_plan(request, writer, report, sentences.VERSION if encodes else None)
        report.unchanged = list(plan.current)
        if plan.gone:
            writer.delete(plan.gone)
            report.removed += plan.gone
        if plan.redescribed:
            writer.describe(plan.redescribed)

        name = request.root_name or "LangChain Documents"
        others = [root for root in unfinished if root != name]
        # One document is committed whole, so there is no half-done state to announce.
        announced = len(plan.tasks) > 1
        if announced:
            writer.save_record(UNFINISHED_RECORD, [*others, name])
        if plan.tasks:
            TextStage(store, writer, models, plan, report, listener).run()
        if announced or name in unfinished:
            writer.save_record(UNFINISHED_RECORD, others)

        if request.pages is not False and (lacking := lacking_pages(plan.current.values())):
            PageStage(store, writer, models, request.password, report).run(lacking, listener)
        writer.tidy(pages=request.pages is not False)
        report.usage = models.usage() - spent
    for documents in (report.added, report.unchanged, report.removed):
        documents.sort()
    return report
