"""Scrolling panels of the approval dialog: the summary, and the form for proposals without a diff."""

import json

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QGridLayout, QLabel, QLayout, QScrollArea, QSizePolicy, QWidget

from workbench.approval.requests import Question
from workbench.common.formatting import escape_control_characters, format_single_line
from workbench.ui.approval import labels
from workbench.ui.approval.editors import FieldEditor, can_edit_text
from workbench.ui.code.view import CodeView
from workbench.ui.theme import get_icon, theme
from workbench.ui.widgets import (
    ElidedLabel,
    create_column,
    create_label,
    create_row,
    create_surface,
    format_plain_tooltip,
)

_MAX_LABEL_CHARS = 600
# A QLabel cannot wrap inside a word, so it could clip the end of a longer one.
_MAX_LABEL_WORD_CHARS = 24


class ScrollPanel(QScrollArea):
    """A panel that requests the height of `content_layout` and scrolls only if its actual height is smaller.

    It can shrink to `min_height_px`, and is a tab stop only while it can scroll.
    """

    def __init__(self, content_layout: QLayout, min_height_px: int) -> None:
        super().__init__()
        self._content_layout = content_layout
        self._min_height_px = min_height_px
        self.setWidget(create_surface(content_layout))
        self.setWidgetResizable(True)
        self.setAccessibleName("Proposal details")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.verticalScrollBar().rangeChanged.connect(self._handle_scroll_range_changed)

    def sizeHint(self) -> QSize:
        content_layout = self._content_layout
        height = content_layout.heightForWidth(self.width()) if content_layout.hasHeightForWidth() else None
        return QSize(theme.scale_px(400), height or content_layout.sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(theme.scale_px(120), min(self.sizeHint().height(), theme.scale_px(self._min_height_px)))

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.updateGeometry()

    def _handle_scroll_range_changed(self, minimum: int, maximum: int) -> None:
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus if maximum > minimum else Qt.FocusPolicy.NoFocus)
        self.setViewportMargins(0, 0, theme.scale_px(4) if maximum > minimum else 0, 0)


class ProposalForm(ScrollPanel):
    """Shows a proposal that has no file changes: its command, paths, domain and tool-defined fields.

    If the proposal has none of these, the form shows each call's arguments as JSON.
    """

    content_changed = Signal()

    def __init__(self, question: Question) -> None:
        self._grid = QGridLayout()
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setHorizontalSpacing(theme.scale_px(12))
        self._grid.setVerticalSpacing(theme.scale_px(6))
        self._grid.setColumnStretch(1, 1)
        super().__init__(self._grid, min_height_px=40)
        self._proposal = proposal = question.proposal
        self._editors: dict[str, FieldEditor] = {}
        if proposal.command:
            line_count = proposal.command.count("\n") + 1
            caption = "Command" + (f"\n{line_count:,} lines" if line_count > 1 else "")
            self._add_row(caption, _create_code_view(proposal.command, "sh"))
        if proposal.paths:
            self._add_row("Reads", _create_code_view("\n".join(proposal.paths)))
        if proposal.domain:
            self._add_row("Host", _create_code_view(proposal.domain))
        for name, value in proposal.fields.items():
            self._add_row(format_single_line(name, 30), self._create_field_widget(name, value))
        if self._grid.isEmpty():
            for call in question.calls:
                arguments_json = json.dumps(call.arguments, indent=2, ensure_ascii=False)
                self._add_row(format_single_line(call.name, 30), _create_code_view(arguments_json, "json"))
        self._grid.setRowStretch(self._grid.rowCount(), 1)

    def get_edited_fields(self) -> dict[str, str] | None:
        """Return the values of all editable fields, or None if the user has changed none of them."""
        editable_fields = {
            name: text for name, text in self._proposal.fields.items() if name in self._proposal.editable
        }
        changed_fields = {
            name: editor.get_raw_text()
            for name, editor in self._editors.items()
            if editor.get_raw_text() != escape_control_characters(editable_fields[name])
        }
        return editable_fields | changed_fields if changed_fields else None

    def _create_field_widget(self, name: str, value: str) -> QWidget:
        if name in self._proposal.editable and can_edit_text(value):
            editor = self._editors[name] = FieldEditor(escape_control_characters(value))
            editor.textChanged.connect(self.content_changed)
            return editor
        if len(value) > _MAX_LABEL_CHARS or any(len(word) > _MAX_LABEL_WORD_CHARS for word in value.split()):
            return _create_code_view(value)
        value_label = create_label(escape_control_characters(value), wrap=True)
        value_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        value_label.setContentsMargins(0, theme.scale_px(6), 0, theme.scale_px(6))
        return value_label

    def _add_row(self, caption: str, value_widget: QWidget) -> None:
        caption_label = create_label(caption, "muted")
        caption_label.setContentsMargins(0, theme.scale_px(6), 0, 0)
        value_widget.setAccessibleName(caption)
        row_index = self._grid.rowCount()
        self._grid.addWidget(caption_label, row_index, 0, Qt.AlignmentFlag.AlignTop)
        self._grid.addWidget(value_widget, row_index, 1)


class SummaryPanel(ScrollPanel):
    """Shows a proposal's warnings, its effect, why it needs approval and which run requested it.

    Warnings come first because the remainder may be scrolled out of view in a small window.
    """

    def __init__(self, question: Question) -> None:
        proposal = question.proposal
        layout = create_column(*map(_build_warning_row, labels.get_warnings(question)), spacing=3)
        if proposal.changes and proposal.command:
            layout.addWidget(_create_elided_label(f"$ {format_single_line(proposal.command)}", "mono"))
        explanation, origin = labels.format_explanation(question), labels.format_origin(question)
        self._full_labels = [create_label(explanation, "small", wrap=True)] if explanation else []
        self._full_labels.append(_create_elided_label(origin, "small"))
        self._compact_label = _create_elided_label(f"{explanation} {origin}".strip(), "small")
        for label_widget in (*self._full_labels, self._compact_label):
            layout.addWidget(label_widget)
        super().__init__(layout, min_height_px=76)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Maximum)

    def set_compact_mode(self, is_compact: bool) -> None:
        """Show the explanation and the origin on one elided line if `is_compact`, or else in two labels."""
        self._compact_label.setVisible(is_compact)
        for label_widget in self._full_labels:
            label_widget.setVisible(not is_compact)


def _create_code_view(text: str, language: str = "") -> CodeView:
    view = CodeView()
    view.set_text(escape_control_characters(text), language)
    view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return view


def _build_warning_row(text: str) -> QLayout:
    icon_label = QLabel()
    icon_label.setPixmap(get_icon("warning", theme.colors.warning).pixmap(theme.scale_px(16)))
    layout = create_row(icon_label, spacing=6)
    layout.setAlignment(icon_label, Qt.AlignmentFlag.AlignTop)
    layout.addWidget(create_label(text, "warning", wrap=True), 1)
    return layout


def _create_elided_label(text: str, role: str) -> QLabel:
    label_widget = ElidedLabel(text, role)
    label_widget.setToolTip(format_plain_tooltip(text))
    return label_widget
