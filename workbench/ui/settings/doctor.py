"""The settings page that shows the results of the `workbench doctor` checks."""

import asyncio
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame

from workbench.agent.services import Services
from workbench.common.formatting import escape_control_characters
from workbench.diagnostics.doctor import CheckResult, run_checks, summarize_checks
from workbench.security.masking import mask_text
from workbench.ui.settings.cards import ListCard, create_card_row, create_paragraph
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_row,
    create_surface,
)

_STATUS_LABELS_AND_ROLES = {
    "ok": ("OK", "success"),
    "warning": ("Warning", "warning"),
    "broken": ("Broken", "danger"),
}


class DoctorPage(SettingsPage):
    """Runs the diagnostic checks and lists each result as it arrives."""

    title = "Doctor"
    description = "Checks your setup, like “workbench doctor” in a terminal."

    def __init__(self, editor: SettingsEditor, services: Services, workspace: Path | None) -> None:
        super().__init__(editor)
        self._services = services
        self._workspace = workspace
        self._result_list = ListCard(_create_result_row, "Checking…")
        self._check_lock = asyncio.Lock()
        button_row = create_row(create_button("Check again", self._start_checks), STRETCH)
        self.set_body(self._result_list, button_row, STRETCH)

    def refresh_controls(self) -> None:
        """Do nothing, because the checks contact servers and the keyring.

        The checks run only when the page is shown or the user clicks "Check again".
        """

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self._start_checks()

    def _start_checks(self) -> None:
        if not self._check_lock.locked():
            self.start_loading(self._run_checks())

    async def _run_checks(self) -> None:
        self.show_message("Checking…")
        results: list[CheckResult] = []
        async with self._check_lock:
            async for result in run_checks(self._services, self._workspace):
                results.append(result)
                self._result_list.set_items(results)
        self.show_message(summarize_checks(results))


def _create_result_row(result: CheckResult) -> QFrame:
    labels = (
        create_label(escape_control_characters(result.component)),
        create_paragraph(escape_control_characters(mask_text(result.message)), "small"),
    )
    status_label = create_label(*_STATUS_LABELS_AND_ROLES[result.status])
    return create_surface(create_card_row(create_column(*labels, spacing=2), status_label))
