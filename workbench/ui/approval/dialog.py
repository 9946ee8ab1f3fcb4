"""The approval dialog, which shows one proposal and collects the user's answer."""

from collections.abc import Callable, Sequence
from typing import Literal

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QKeyEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QBoxLayout, QFrame, QLineEdit, QMenu, QWidget, QWidgetAction

from workbench.approval.policy import describe_rule
from workbench.approval.requests import Answer, Question
from workbench.common.formatting import format_count
from workbench.settings.schema import Rule
from workbench.ui.approval import labels
from workbench.ui.approval.file_changes import FileChangesView
from workbench.ui.approval.panels import ProposalForm, SummaryPanel
from workbench.ui.code.view import CodeView
from workbench.ui.diff.selection import ChangeSelection
from workbench.ui.tasks import LatestTaskRunner
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_column,
    create_icon_button,
    create_label,
    create_row,
    create_surface,
    format_plain_tooltip,
    set_button_menu,
)
from workbench.ui.widgets.layouts import is_in_short_window

RuleScope = Literal["run", "workspace"]


# A key press or click just after the dialog appears may have been intended for another widget.
INPUT_GUARD_MS = 500
_NARROW_WIDTH_PX = 500
_MIN_WIDTH_FOR_TITLE_PX = 580
_MIN_WIDTH_FOR_SINGLE_ROW_PX = 440
_FEEDBACK_PLACEHOLDER_LABEL = "Tell the agent what to do differently (optional)"


class ApprovalDialog(QFrame):
    """A card that shows `question` and emits `answer_submitted` at most once.

    It is a QFrame rather than a QDialog so that it has no default button and does not take the focus when
    shown. `dismiss_requested` means that the user postponed the decision.
    """

    answer_submitted = Signal(Answer)
    dismiss_requested = Signal()

    def __init__(self, question: Question) -> None:
        super().__init__()
        self.question = question
        self._is_submitting = False
        self._input_guard_timer = QTimer(
            self, singleShot=True, interval=INPUT_GUARD_MS, timerType=Qt.TimerType.PreciseTimer
        )
        self._approval_task_runner = LatestTaskRunner(self)
        self._summary_panel = SummaryPanel(question)
        self.body = FileChangesView(question) if question.proposal.changes else ProposalForm(question)
        self.feedback_field = QLineEdit()
        self.feedback_field.setAccessibleName("Feedback")
        self.maximize_button = create_icon_button("enlarge", "Maximize")
        self.maximize_button.setCheckable(True)
        self.always_allow_button = create_button("Always allow…")
        self.reject_button = create_button("Reject", self.reject_proposal)
        self.approve_button = create_button("", self.approve_proposal, variant="primary")
        self._button_layout = create_row(
            self.always_allow_button, STRETCH, self.reject_button, self.approve_button
        )
        self._footer_layout = create_column(self.feedback_field, self._button_layout, spacing=10)
        self._build_layout()
        self._configure_always_allow_button()
        self.body.content_changed.connect(self._update_approve_button)
        self._update_approve_button()

    @property
    def can_submit_answer(self) -> bool:
        """Whether the dialog has been visible for `INPUT_GUARD_MS` and no answer is being submitted."""
        return self.isVisible() and not self._input_guard_timer.isActive() and not self._is_submitting

    def approve_proposal(self, rule_scope: RuleScope | None = None) -> None:
        """Approve the proposal as edited, unless `can_submit_answer` is false or nothing is accepted.

        The answer is emitted asynchronously. If `rule_scope` is not None, the answer also requests that the
        question's rules be saved with that scope.
        """
        if self.can_submit_answer and self.approve_button.isEnabled():
            self._is_submitting = True
            self._approval_task_runner.start_task(self._submit_approval(rule_scope))

    def reject_proposal(self) -> None:
        """Reject the proposal with the entered feedback, unless `can_submit_answer` is false."""
        if self.can_submit_answer:
            self._is_submitting = True
            self.answer_submitted.emit(Answer(False, self.feedback_field.text().strip()))

    async def _submit_approval(self, rule_scope: RuleScope | None) -> None:
        feedback = self.feedback_field.text().strip()
        if isinstance(self.body, ProposalForm):
            fields = self.body.get_edited_fields()
            self.answer_submitted.emit(Answer(True, feedback, fields=fields, always=rule_scope))
            return
        try:
            changes = await self.body.collect_approved_changes()
        except Exception:
            self._is_submitting = False
            raise
        self.answer_submitted.emit(Answer(changes != [], feedback, changes or None, always=rule_scope))

    @property
    def _selection(self) -> ChangeSelection:
        """The accepted files and hunks; empty if the proposal has no file changes."""
        return self.body.diff_view.selection if isinstance(self.body, FileChangesView) else ChangeSelection()

    def _build_layout(self) -> None:
        title_text = labels.format_title(self.question.proposal, self._selection)
        title_label = ElidedLabel(title_text, "title")
        title_label.setToolTip(format_plain_tooltip(title_text))
        header_layout = create_row(title_label, STRETCH, spacing=2)
        if isinstance(body := self.body, FileChangesView):
            for view_button in (body.output_button, body.side_by_side_button, body.edit_button):
                header_layout.addWidget(view_button)
            if not self.question.proposal.command:
                body.output_button.hide()
        header_layout.addWidget(self.maximize_button)
        header_layout.addWidget(create_icon_button("close", "Decide later", self.dismiss_requested.emit))
        layout = create_column(header_layout, self._summary_panel, 8, body, 8, self._footer_layout, spacing=2)
        layout.setStretchFactor(body, 1)
        self.setLayout(layout)
        self.setProperty("surface", "card")
        self.setAccessibleName(title_text)
        self.setFocusProxy(body.diff_view if isinstance(body, FileChangesView) else self.feedback_field)
        self._update_responsive_layout()

    def _configure_always_allow_button(self) -> None:
        if self.question.rules:
            menu = _create_always_allow_menu(self, self.question.rules, self.approve_proposal)
            set_button_menu(self.always_allow_button, menu)
        else:
            self.always_allow_button.hide()

    def _update_approve_button(self) -> None:
        body, selection = self.body, self._selection
        if isinstance(body, ProposalForm):
            is_edited = body.get_edited_fields() is not None
            can_approve = True
        else:
            is_edited = body.has_uncommitted_edits
            can_approve = any(entry.is_accepted for entry in selection.entries)
        self.approve_button.setText(
            labels.format_approve_label(self.question.proposal, selection, is_edited=is_edited)
        )
        self.approve_button.setEnabled(can_approve)
        self.always_allow_button.setEnabled(can_approve)

    def _update_responsive_layout(self) -> None:
        is_short = is_in_short_window(self)
        is_narrow = is_short or self.width() < theme.scale_px(_NARROW_WIDTH_PX)
        horizontal_margin = theme.scale_px(10 if is_narrow else 18)
        vertical_margin = theme.scale_px(4 if is_short else 8 if is_narrow else 14)
        self.setContentsMargins(
            horizontal_margin, vertical_margin, horizontal_margin, vertical_margin + theme.scale_px(2)
        )
        self.always_allow_button.setText("Always…" if is_narrow else "Always allow…")
        self._summary_panel.set_compact_mode(is_short)
        is_single_row = is_short and self.width() >= theme.scale_px(_MIN_WIDTH_FOR_SINGLE_ROW_PX)
        direction = QBoxLayout.Direction.LeftToRight if is_single_row else QBoxLayout.Direction.TopToBottom
        self._footer_layout.setDirection(direction)
        self._footer_layout.setStretchFactor(self.feedback_field, int(is_single_row))
        self._button_layout.setStretch(1, int(not is_single_row))
        self.feedback_field.setPlaceholderText("Feedback" if is_single_row else _FEEDBACK_PLACEHOLDER_LABEL)
        if isinstance(self.body, FileChangesView):
            min_width_px = _MIN_WIDTH_FOR_TITLE_PX if self.question.proposal.command else _NARROW_WIDTH_PX
            needs_short_label = self.width() < theme.scale_px(min_width_px)
            self.body.side_by_side_button.setText("Split" if needs_short_label else "Side by side")

    def minimumSizeHint(self) -> QSize:
        return QSize(theme.scale_px(320), super().minimumSizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_responsive_layout()

    def showEvent(self, event: QShowEvent) -> None:
        self._input_guard_timer.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._input_guard_timer.stop()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
        elif isinstance(self.body, FileChangesView) and self.body.is_editing:
            self.body.close_editor()
        else:
            self.dismiss_requested.emit()


def _create_always_allow_menu(
    parent: QWidget, rules: Sequence[Rule], approve_callback: Callable[[RuleScope], None]
) -> QMenu:
    """Create a menu that previews `rules` and passes the selected scope to `approve_callback`."""
    rules_view = CodeView()
    rules_view.set_text("\n".join(map(describe_rule, rules)))
    rules_view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    rules_view.resize(theme.scale_px(400), theme.scale_px(100))
    rules_view.ensurePolished()
    heading_label = create_label(
        f"Approves and saves {format_count(len(rules), 'rule')}. You can remove rules in Settings.", "small"
    )
    menu = QMenu(parent)
    preview_action = QWidgetAction(menu)
    preview_action.setDefaultWidget(
        create_surface(create_column(heading_label, rules_view, spacing=6, margins=8))
    )
    menu.addAction(preview_action)
    menu.addAction("Always allow in this run", lambda: approve_callback("run"))
    menu.addAction("Always allow in this workspace", lambda: approve_callback("workspace"))
    return menu
