"""The settings pages that configure the agent: model, system prompt and per-turn limits."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from PySide6.QtGui import QTextCursor

from workbench.agent.config import load_default_system_prompt
from workbench.agent.services import Services
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_token_count
from workbench.providers.model_info import ModelInfo, find_model_info
from workbench.settings.schema import DEFAULT_MODEL, Effort, Settings
from workbench.ui.composer.view import EFFORT_LABELS
from workbench.ui.settings.cards import create_card, create_paragraph, create_setting_row
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.fields import (
    OptionComboBox,
    SettingLineEdit,
    TextArea,
    parse_integer,
    parse_number,
)
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets import STRETCH, create_button, create_label, create_row

MAX_LIMIT_VALUE = 10**12

_MODEL_ID_HINT_LABEL = "For a model that the endpoint does not list."
_EFFORT_HINT_LABEL = "More effort takes longer and costs more. Not all models support it."
_ASSUMED_CONTEXT_HINT_LABEL = "In tokens. Used if the server does not report the context window."
_IDLE_TIMEOUT_HINT_LABEL = "Seconds without data from the server before a request is retried."


class ModelPage(SettingsPage):
    """Edits the default model and effort, the assumed context size and the idle timeout."""

    title = "Model"
    description = "Defaults for new runs. The menus below the message box override them for one run."

    def __init__(self, editor: SettingsEditor, services: Services) -> None:
        super().__init__(editor)
        self._services = services
        self._available_models: list[ModelInfo] = []
        self._model_combo = OptionComboBox[str]({}, lambda model_id: self.save_fields(model=model_id))
        self._model_id_field = SettingLineEdit(
            lambda text: self.save_fields(model=text or DEFAULT_MODEL), DEFAULT_MODEL, width_px=230
        )
        self._effort_combo = OptionComboBox[Effort | None]({}, lambda effort: self.save_fields(effort=effort))
        self._assumed_context_field = SettingLineEdit(self._save_assumed_context)
        self._idle_timeout_field = SettingLineEdit(self._save_idle_timeout)
        self.model_info_label = create_paragraph("Loading models…", "small")
        model_card = create_card(
            create_setting_row("Model", "Models available at the endpoint.", self._model_combo),
            create_setting_row("Model ID", _MODEL_ID_HINT_LABEL, self._model_id_field),
            create_setting_row("Effort", _EFFORT_HINT_LABEL, self._effort_combo),
        )
        server_card = create_card(
            create_setting_row("Assumed context", _ASSUMED_CONTEXT_HINT_LABEL, self._assumed_context_field),
            create_setting_row("Idle timeout", _IDLE_TIMEOUT_HINT_LABEL, self._idle_timeout_field),
        )
        self.set_body(model_card, self.model_info_label, 8, server_card, STRETCH)

    def refresh_controls(self) -> None:
        self._update_controls()
        self.start_loading(self._load_models())

    def _update_controls(self) -> None:
        settings = self.settings
        model_info = find_model_info(settings.model, self._available_models)
        self._model_combo.set_options(
            {model.id: model.name for model in self._available_models} | {model_info.id: model_info.name}
        )
        self._model_combo.set_value(settings.model)
        self._model_id_field.set_value(settings.model)
        self._effort_combo.set_options(
            {None: "Auto"} | {effort: EFFORT_LABELS[effort] for effort in model_info.effort_levels}
        )
        self._effort_combo.set_value(settings.effort if settings.effort in model_info.effort_levels else None)
        self._effort_combo.setEnabled(bool(model_info.effort_levels))
        self._assumed_context_field.set_value(f"{settings.assumed_context:,}")
        self._idle_timeout_field.set_value(f"{settings.silence_seconds:g}")

    async def _load_models(self) -> None:
        try:
            self._available_models = await (await self._services.get_provider(self.settings)).list_models()
        except WorkbenchError as error:
            self._available_models = []
            self.model_info_label.setText(f"Could not load the model list. {error}")
        else:
            model_info = find_model_info(self.settings.model, self._available_models)
            self.model_info_label.setText(_describe_context_window(model_info))
        self._update_controls()

    def _save_assumed_context(self, text: str) -> None:
        self.save_update(
            lambda settings: replace(settings, assumed_context=parse_integer(text, 4096, 100_000_000))
        )

    def _save_idle_timeout(self, text: str) -> None:
        self.save_update(lambda settings: replace(settings, silence_seconds=parse_number(text, 5, 86_400)))


def _describe_context_window(model_info: ModelInfo) -> str:
    if not model_info.context_window:
        return f"{model_info.name} uses the assumed context size."
    return (
        f"{model_info.name} has a context window of {format_token_count(model_info.context_window)} tokens."
    )


class SystemPromptPage(SettingsPage):
    """Edits the system prompt. Text that equals the default prompt is stored as None."""

    title = "System prompt"
    description = "Instructions sent before your first message. The workspace's AGENTS.md is added to them."

    def __init__(self, editor: SettingsEditor) -> None:
        super().__init__(editor)
        self._default_prompt = load_default_system_prompt()
        self._prompt_editor = TextArea("System prompt")
        self._prompt_editor.editing_finished.connect(self._save_prompt)
        self._prompt_editor.textChanged.connect(self._update_prompt_status)
        self._status_label = create_label(role="small")
        self._reset_button = create_button("Restore default", self._restore_default_prompt)
        self.set_body(self._prompt_editor, create_row(self._status_label, STRETCH, self._reset_button))

    def refresh_controls(self) -> None:
        saved_prompt = self.settings.system_prompt
        self._prompt_editor.set_value(self._default_prompt if saved_prompt is None else saved_prompt)
        self._update_prompt_status()

    def _update_prompt_status(self) -> None:
        is_custom = self._prompt_editor.value != self._default_prompt
        self._status_label.setText(
            "Custom prompt. Saved when you leave the field." if is_custom else "Default prompt."
        )
        self._reset_button.setEnabled(is_custom)

    def _save_prompt(self, text: str) -> None:
        self.save_fields(system_prompt=None if text == self._default_prompt else text)

    def _restore_default_prompt(self) -> None:
        """Insert the default prompt as an edit, so that Undo restores the custom prompt."""
        cursor = self._prompt_editor.textCursor()
        cursor.select(QTextCursor.SelectionType.Document)
        cursor.insertText(self._default_prompt)
        self._prompt_editor.setFocus()
        self._save_prompt(self._default_prompt)


class LimitsPage(SettingsPage):
    """Edits the per-turn limits on steps, tokens and cost."""

    title = "Limits"
    description = (
        "Maximum usage per turn, including subagents and summaries. Reaching a limit pauses the run."
    )

    def __init__(self, editor: SettingsEditor) -> None:
        super().__init__(editor)
        parse_count = partial(parse_integer, minimum=1, maximum=MAX_LIMIT_VALUE)
        self._steps_field = self._create_limit_field("steps", parse_count)
        self._tokens_field = self._create_limit_field("tokens", parse_count)
        self._cost_field = self._create_limit_field(
            "cost", lambda text: parse_number(text.removeprefix("$"), 0.01, MAX_LIMIT_VALUE)
        )
        limits_card = create_card(
            create_setting_row("Steps", "Number of model responses.", self._steps_field),
            create_setting_row("Tokens", "Input and output, across all requests.", self._tokens_field),
            create_setting_row(
                "Cost", "In US dollars. Not enforced if the model's price is unknown.", self._cost_field
            ),
        )
        self.set_body(limits_card, create_paragraph("Leave a field empty for no limit.", "small"), STRETCH)

    def refresh_controls(self) -> None:
        limits = self.settings.limits
        self._steps_field.set_value("" if limits.steps is None else f"{limits.steps:,}")
        self._tokens_field.set_value("" if limits.tokens is None else f"{limits.tokens:,}")
        self._cost_field.set_value("" if limits.cost is None else f"${limits.cost:,.2f}")

    def _create_limit_field(self, limit_name: str, parse_value: Callable[[str], float]) -> SettingLineEdit:
        """Create the field for the `Limits` attribute `limit_name`. Empty text removes the limit."""

        def replace_limit(text: str, settings: Settings) -> Settings:
            value = parse_value(text) if text else None
            return replace(settings, limits=replace(settings.limits, **{limit_name: value}))

        return SettingLineEdit(lambda text: self.save_update(partial(replace_limit, text)), "No limit")
