"""Syncs a store with the sources of one `add`."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from agentkit.encoders import sentences
from agentkit.indexing.forecast import expected_seconds
from agentkit.indexing.models import Models
from agentkit.indexing.page_stage import PageStage, lacking_pages
from agentkit.indexing.picture_stage import PictureStage
from agentkit.indexing.plan import Plan, Planner
from agentkit.indexing.progress import Listener
from agentkit.indexing.registry import Registry
from agentkit.indexing.request import AddRequest
from agentkit.indexing.rounds import rounds
from agentkit.indexing.stale_keywords import rebuild_stale_keywords
from agentkit.indexing.text_stage import TextStage
from agentkit.results.documents import AddReport
from agentkit.results.filter import Filter
from agentkit.store.protocol import UNFINISHED_RECORD, Store, Writer, unfinished_roots


def synchronise(
    store: Store, models: Models, request: AddRequest, listener: Listener | None
) -> AddReport:
    """Run one `add`: plan it, record labels and removals, then do text, pictures and pages."""
    with store.write() as writer, ExitStack() as stack:
        scratch = None
        if request.blobs is not None:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="agentkit-")))
        with store.read(Filter()) as view:
            models.follow(view, store.location)
            settings, registry = models.settings, Registry(view)
            version = None if settings.sentence_model is None else sentences.VERSION
            language = settings.ocr_language
            plan = Planner(request, registry, view, writer, language, version, scratch).plan()
            unfinished = unfinished_roots(view)
        report, spent = plan.report, models.usage()
        report.unchanged, report.removed = [*plan.current], [*plan.gone]
        if request.dry_run:
            report.added = [*plan.sizes]
            report.expected_seconds = expected_seconds(plan, settings, request)
            return _finished(report)

        models.save(writer)
        _record(plan, registry, writer)
        unnamed = "uploads" if scratch else "LangChain Documents"
        names = [str(root) for root in request.paths.values()] or [unnamed]
        others = [root for root in unfinished if root not in names]
        text = TextStage(store, writer, models, request, plan.current, report, listener)
        announced = False
        for each in rounds(plan, listener):
            # One document is committed whole, so there is no half-done state to announce.
            if not announced and (announced := each.count > 1 or each.number > 1):
                writer.save_record(UNFINISHED_RECORD, [*others, names[0]])
            text.run(each)
        rebuild_stale_keywords(store, writer)
        if announced or others != unfinished:
            writer.save_record(UNFINISHED_RECORD, others)

        if request.pictures and settings.pictures:
            PictureStage(text).run()
        if request.pages is not False and (lacking := lacking_pages(plan.current.values())):
            stage = PageStage(store, writer, models, request.password, report, text.earlier_pages)
            stage.run(lacking, listener)
        writer.optimize(pages=request.pages is not False)
        report.usage = models.usage() - spent
    return _finished(report)


def _record(plan: Plan, registry: Registry, writer: Writer) -> None:
    """Labels are recorded first, so that the next `add` finishes applying them after a crash."""
    registry.save(writer)
    if plan.gone:
        writer.delete(sorted(plan.gone))
    if described := [info for info in plan.redescribed.values() if info.id not in plan.gone]:
        writer.update_info(described)


def _finished(report: AddReport) -> AddReport:
    added, removed = set(report.added), set(report.removed)
    # Stored ahead of its scans, and then withdrawn.
    added -= removed & report.failed.keys()
    report.added, report.removed = sorted(added), sorted(removed - added)
    report.replaced = sorted(added.intersection(report.replaced))
    report.unchanged.sort()
    report.relabelled = sorted(set(report.relabelled))
    return report
