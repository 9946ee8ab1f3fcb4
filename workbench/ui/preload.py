"""Imports modules and builds panes after the first paint, so that their first use is fast."""

import asyncio
import math
from collections.abc import Iterator
from itertools import chain

from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QApplication, QWidget

from workbench.common.startup import resume_garbage_collection
from workbench.ui.composition_root import CompositionRoot
from workbench.ui.controllers.run_view import VIEW_MODULES
from workbench.ui.tasks import YIELD_INTERVAL_SECONDS, preload_modules
from workbench.ui.theme.icons import load_app_icon
from workbench.ui.widgets import create_column

# Modules are listed in order of likely first use.
_AGENT_MODULES = ("filelock", "workbench.agent.launcher")
_SECONDARY_MODULES = (
    "workbench.ui.approval.dialog",
    "workbench.ui.replay.bar",
    "workbench.ui.controllers.fork",
    "rapidfuzz.distance",
)
_SAMPLE_MARKDOWN = "## A\n\n- b **c** `d`\n\n```\ne\n```\n\n| f |\n|---|"


async def warm_up_application(application: QApplication, root: CompositionRoot) -> None:
    """Import the deferred modules and build each pane once, then resume garbage collection.

    Yields to the event loop between steps, so the window stays responsive.
    """
    application.setWindowIcon(load_app_icon())
    try:
        await preload_modules(*VIEW_MODULES)
        await asyncio.to_thread(_load_parsers)
        await preload_modules(*_AGENT_MODULES)
        await asyncio.to_thread(_import_provider_sdk)
        await preload_modules(*_SECONDARY_MODULES)
        for _ in chain(_build_panes(root), _paint_sample_markdown()):
            await asyncio.sleep(YIELD_INTERVAL_SECONDS)
    finally:
        resume_garbage_collection()


def _import_provider_sdk() -> None:
    from workbench.providers.factory import import_client_class

    import_client_class()


def _load_parsers() -> None:
    from workbench.ui.chat.markdown.parser import get_parser
    from workbench.ui.code.highlight import highlight_lines

    get_parser()
    highlight_lines([], "any.py")  # A lookup by file name compiles the file name patterns of every lexer.


def _build_panes(root: CompositionRoot) -> Iterator[QWidget]:
    """Build one widget per iteration. PySide initializes each Qt class, and Qt each font, on first use."""
    from workbench.ui.approval.editors import FileEditor
    from workbench.ui.approval.panels import ScrollPanel
    from workbench.ui.code.view import CodeView
    from workbench.ui.diff.view import DiffView

    yield root.window.inspector.timeline
    yield root.window.inspector.details
    yield root.view_controller.chat_view
    yield (code_view := CodeView())
    code_view.set_text(_SAMPLE_MARKDOWN)
    code_view.grab()
    code_view.deleteLater()
    for create_widget in (DiffView, FileEditor, lambda: ScrollPanel(create_column(), 0)):
        yield (widget := create_widget())
        widget.deleteLater()


def _paint_sample_markdown() -> Iterator[None]:
    from workbench.ui.chat.layout.engine import LayoutEngine
    from workbench.ui.chat.markdown.document import MarkdownDocument

    image = QImage(200, 100, QImage.Format.Format_RGB32)
    document, layout_engine = MarkdownDocument(), LayoutEngine()
    document.parse_text(_SAMPLE_MARKDOWN, deadline=math.inf)
    layout_engine.update_width(image.width())
    for block in document.blocks:
        with QPainter(image) as painter:
            layout_engine.get_box(block).paint_contents(painter, 0, image.height(), ())
        yield
