"""The status bar: configuration indicators, progress messages, run metrics and the context usage popup."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from msgspec.structs import astuple
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QLayout, QProgressBar, QPushButton, QWidget

from workbench.common.formatting import format_count, format_dollars, format_token_count
from workbench.history.labels import format_cost
from workbench.runs.event_source import EventSource
from workbench.runs.state import RunMetrics, UsageTotals
from workbench.runs.types import ContextUse
from workbench.ui.subscription import EventSubscription
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_column,
    create_label,
    create_row,
    escape_mnemonics,
    format_plain_tooltip,
    hide_widget,
    set_accessible_name,
    set_style_property,
)

LIMIT_WARNING_FRACTION = 0.8
# In a bar narrower than these widths, an indicator is visible only while it shows a warning.
MIN_BAR_WIDTH_PX_BY_INDICATOR = {"tokens": 1000, "cache": 1000, "context": 700}
MIN_WIDTH_FOR_CONFIG_INDICATORS_PX = 600  # applies to the MCP and API key indicators
ASSUMED_CONTEXT_SIZE_MESSAGE = (
    "The server does not report this model's context window size. Set it in Settings."
)


class StatusText(NamedTuple):
    """The label, tooltip (`detail`) and warning state of a status indicator."""

    text: str
    detail: str = ""
    is_warning: bool = False


class StatusIndicator(QPushButton):
    """A status bar button that displays a `StatusText`. Hidden while it has none."""

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("variant", "quiet")
        self.setProperty("size_class", "small")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.hide()
        self._status_text: StatusText | None = None
        self._is_collapsed = False

    def set_collapsed_state(self, is_collapsed: bool) -> None:
        """Hide the indicator while `is_collapsed` is true, unless its status text is a warning."""
        self._is_collapsed = is_collapsed
        self.setVisible(self._status_text is not None and (self._status_text.is_warning or not is_collapsed))

    def set_status_text(self, status_text: StatusText | None) -> None:
        """Display `status_text`, or hide the indicator if it is None."""
        if status_text == self._status_text:
            return
        self._status_text = status_text
        self.set_collapsed_state(self._is_collapsed)
        if status_text:
            self.setText(escape_mnemonics(status_text.text))
            self.setToolTip(format_plain_tooltip(status_text.detail))
            self.setAccessibleDescription(status_text.detail)
            set_style_property(self, "severity", "warning" if status_text.is_warning else "")


class ContextUsagePopup(QFrame):
    """Breaks down the context window's tokens by category, with a button that calls `compact_callback`."""

    def __init__(
        self, context_usage: ContextUse, compact_callback: Callable[[], object], parent: QWidget
    ) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        token_counts = {
            "System prompt": context_usage.system,
            "Tools": context_usage.tools,
            "Messages": context_usage.messages,
            "Results": context_usage.results,
        }
        used_text, size_text = map(format_token_count, (context_usage.used, context_usage.window))
        heading_label = create_label(f"About {used_text} of {size_text} tokens", "strong")
        note_labels = (
            [create_label(ASSUMED_CONTEXT_SIZE_MESSAGE, "small", wrap=True)] if context_usage.assumed else []
        )
        usage_bars = [
            _build_usage_bar(category_name, token_count, context_usage.used)
            for category_name, token_count in token_counts.items()
        ]
        compact_button = create_button(
            "Compact now", compact_callback, tooltip="Summarise the conversation to free up context."
        )
        compact_button.clicked.connect(self.close)
        self.setLayout(
            create_column(heading_label, *note_labels, *usage_bars, 2, compact_button, spacing=10, margins=14)
        )
        self.setProperty("surface", "popup")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setFixedWidth(theme.scale_px(270))
        self.adjustSize()


class StatusBar(QFrame):
    """Displays the sandbox, MCP and API key status, progress messages, and the metrics of a run."""

    settings_requested = Signal(str)  # the name of the page to open
    compact_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.sandbox_indicator = StatusIndicator()
        self.mcp_indicator = StatusIndicator()
        self.key_indicator = StatusIndicator()
        self.metric_indicators = {
            name: StatusIndicator() for name in ("steps", "context", "tokens", "cache", "cost")
        }
        self._event_source: EventSource | None = None
        self._metrics: RunMetrics | None = None
        self._subscription = EventSubscription(self, self._handle_rows_changed)
        self._progress_messages: list[str] = []
        self._progress_label = ElidedLabel(role="small")
        self._progress_bar = hide_widget(set_accessible_name(QProgressBar(maximum=0), "Progress"))
        self._progress_bar.setMaximumWidth(60)
        left_items = (
            self.sandbox_indicator,
            self.mcp_indicator,
            self.key_indicator,
            10,
            self._progress_bar,
            6,
            self._progress_label,
        )
        layout = create_row(
            *left_items, STRETCH, *self.metric_indicators.values(), spacing=2, margins=(7, 3, 7, 3)
        )
        layout.addStrut(theme.scale_px(22))
        self.setLayout(layout)
        self.setMinimumWidth(1)  # The indicators must not determine the window's minimum width.
        self.setProperty("surface", "pane")
        self.setProperty("edge", "top")
        self.setAccessibleName("Status")
        theme.style_changed.connect(self._update_indicator_visibility)
        self.metric_indicators["context"].clicked.connect(self._show_context_popup)
        page_names_by_indicator = {
            self.sandbox_indicator: "doctor",
            self.mcp_indicator: "mcp",
            self.key_indicator: "endpoints",
        }
        page_names_by_indicator |= {
            self.metric_indicators[name]: "limits" for name in ("steps", "tokens", "cost")
        }
        for indicator, page_name in page_names_by_indicator.items():
            indicator.clicked.connect(partial(self.settings_requested.emit, page_name))

    def set_event_source(self, event_source: EventSource | None) -> None:
        """Display the metrics of `event_source` and subscribe to changes. None hides the metrics."""
        self._event_source = event_source
        self._subscription.set_event_source(event_source)
        self._handle_rows_changed(())

    @contextmanager
    def show_progress(self, message: str) -> Iterator[None]:
        """Display `message` and a busy indicator in the `with` block. The newest message takes priority."""
        self._progress_messages.append(message)
        self._update_progress()
        try:
            yield
        finally:
            self._progress_messages.remove(message)
            self._update_progress()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_indicator_visibility()

    def _update_indicator_visibility(self) -> None:
        min_widths = {
            self.metric_indicators[name]: min_width_px
            for name, min_width_px in MIN_BAR_WIDTH_PX_BY_INDICATOR.items()
        }
        for indicator in (self.mcp_indicator, self.key_indicator):
            min_widths[indicator] = MIN_WIDTH_FOR_CONFIG_INDICATORS_PX
        for indicator, min_width_px in min_widths.items():
            indicator.set_collapsed_state(self.width() < theme.scale_px(min_width_px))

    def _update_progress(self) -> None:
        self._progress_label.setText(self._progress_messages[-1] if self._progress_messages else "")
        self._progress_bar.setVisible(bool(self._progress_messages))

    def _handle_rows_changed(self, changed_row_indexes: Sequence[int]) -> None:
        metrics = self._event_source.metrics if self._event_source else None
        if metrics is not self._metrics:
            self._metrics = metrics
            self._update_metric_indicators()

    def _update_metric_indicators(self) -> None:
        status_texts = build_status_texts(self._metrics) if self._metrics else {}
        for name, indicator in self.metric_indicators.items():
            indicator.set_status_text(status_texts.get(name))

    def _show_context_popup(self) -> None:
        if self._metrics is None:
            return
        indicator = self.metric_indicators["context"]
        popup = ContextUsagePopup(self._metrics.context, self.compact_requested.emit, self)
        popup.move(indicator.mapToGlobal(indicator.rect().topRight()) - popup.rect().bottomRight())
        popup.show()


def build_status_texts(metrics: RunMetrics) -> dict[str, StatusText]:
    """Return the text of each applicable metric indicator, keyed by indicator name.

    Limits apply per turn, so steps, tokens and cost are those of the turn. A run without limits, such as an
    imported one, reports its totals instead.
    """
    if not metrics.model:
        return {}
    has_limits = any(astuple(metrics.limits))
    totals, scope_prefix = (metrics.turn_totals, "In this turn. ") if has_limits else (metrics.run_totals, "")
    status_texts = {
        "steps": _build_steps_status(metrics, totals),
        "tokens": _build_tokens_status(metrics, totals),
        "cost": _build_cost_status(metrics, totals),
    }
    status_texts = {
        name: status_text._replace(detail=scope_prefix + status_text.detail)
        for name, status_text in status_texts.items()
    }
    if metrics.context.window:
        status_texts["context"] = _build_context_status(metrics)
    if (usage := metrics.run_totals.usage).prompt:
        detail = f"{usage.cache_read:,} of {format_count(usage.prompt, 'prompt token')} came from the cache."
        status_texts["cache"] = StatusText(f"Cache {usage.cache_read / usage.prompt:.0%}", detail)
    return status_texts


def _build_steps_status(metrics: RunMetrics, totals: UsageTotals) -> StatusText:
    limit = metrics.limits.steps
    step_number = max(totals.step_count + metrics.is_response_pending, int(metrics.is_busy))
    detail = f"Run total: {format_count(metrics.run_totals.step_count, 'step')}."
    text = f"Step {step_number}" + (f" of {limit}" if limit else "")
    return StatusText(text, detail, _is_near_limit(step_number, limit))


def _build_context_status(metrics: RunMetrics) -> StatusText:
    usage = metrics.context
    suffix = " (assumed)" if usage.assumed else ""
    text = f"Context {format_token_count(usage.used)} of {format_token_count(usage.window)}{suffix}"
    return StatusText(text, "Show context window usage.", _is_near_limit(usage.used, usage.window))


def _build_tokens_status(metrics: RunMetrics, totals: UsageTotals) -> StatusText:
    limit, used_tokens, run_usage = metrics.limits.tokens, totals.usage.total, metrics.run_totals.usage
    text = format_token_count(used_tokens) + (f" of {format_token_count(limit)}" if limit else "") + " tokens"
    detail = f"Run total: {run_usage.prompt:,} tokens sent, {run_usage.output:,} received."
    return StatusText(text, detail, _is_near_limit(used_tokens, limit))


def _build_cost_status(metrics: RunMetrics, totals: UsageTotals) -> StatusText:
    limit, cost_text = metrics.limits.cost, format_cost(totals)
    suffix = f" of {format_dollars(limit)}" if limit and not totals.has_unknown_cost else ""
    text = cost_text[0].upper() + cost_text[1:] + suffix
    detail = f"Run total: {format_cost(metrics.run_totals)}."
    if limit and totals.has_unknown_cost:
        detail += " The cost limit cannot count steps whose price is unknown."
    return StatusText(text, detail, _is_near_limit(totals.cost, limit))


def _is_near_limit(used_amount: float, limit: float | None) -> bool:
    return limit is not None and used_amount >= limit * LIMIT_WARNING_FRACTION


def _build_usage_bar(category_name: str, token_count: int, total_token_count: int) -> QLayout:
    progress_bar = QProgressBar(maximum=max(total_token_count, 1), value=token_count)
    progress_bar.setAccessibleName(category_name)
    count_label = create_label(format_token_count(token_count), "small")
    return create_column(
        create_row(create_label(category_name, "small"), STRETCH, count_label), progress_bar, spacing=4
    )
