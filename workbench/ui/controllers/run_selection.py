"""Controls the composer's model, effort and approval mode pickers."""

from contextlib import suppress
from typing import cast

from workbench.common.errors import WorkbenchError
from workbench.providers.demo import DEMO_MODEL
from workbench.providers.model_info import ModelInfo, find_model_info
from workbench.settings.schema import Effort, Mode
from workbench.ui.composer.view import EFFORT_LABELS, Composer
from workbench.ui.state.agent_factory import AgentFactory
from workbench.ui.state.open_run import RunSelection
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.state.run_manager import RunManager
from workbench.ui.tasks import spawn_task
from workbench.ui.widgets import prompt_for_text


class RunSelectionController:
    """Applies a picked value to the current run or, if there is none, saves it as the default."""

    def __init__(
        self,
        run_manager: RunManager,
        preferences: PreferenceStore,
        agent_factory: AgentFactory,
        *,
        composer: Composer,
    ) -> None:
        self._run_manager = run_manager
        self._preferences = preferences
        self._agent_factory = agent_factory
        self._composer = composer
        self._model_picker = composer.model_picker
        self._effort_picker = composer.effort_picker
        self._mode_picker = composer.mode_picker
        self._available_models: list[ModelInfo] = []
        self._model_picker.add_extra_action(
            "Type a model id…", lambda: spawn_task(self._prompt_for_model_id())
        )
        self._model_picker.value_selected.connect(self._select_model)
        self._effort_picker.value_selected.connect(self._select_effort)
        self._mode_picker.value_selected.connect(self._select_mode)
        run_manager.state_changed.connect(self._update_pickers)
        preferences.settings_changed.connect(self._update_pickers)
        self._update_pickers()

    @property
    def model_ids(self) -> list[str]:
        """The ids of the endpoint's models. Empty until `refresh_models` succeeds."""
        return [model_info.id for model_info in self._available_models]

    async def refresh_models(self) -> None:
        """Fetch the endpoint's model list and update the pickers. On failure, the list is empty."""
        self._available_models = []
        # The user can still type a model id, and sending a message reports any persistent error.
        with suppress(WorkbenchError):
            services = await self._agent_factory.get_services()
            provider = await services.get_provider(self._preferences.load_valid_settings())
            self._available_models = await provider.list_models()
        self._update_pickers()

    def _update_pickers(self) -> None:
        open_run = self._run_manager.current_run
        selection = open_run.selection if open_run else RunSelection.from_settings(self._preferences.settings)
        model_info = find_model_info(selection.model, self._available_models)
        model_name = "Scripted demo" if selection.model == DEMO_MODEL else model_info.name
        self._model_picker.set_options(
            {model.id: model.name for model in self._available_models} | {selection.model: model_name}
        )
        self._model_picker.set_value(selection.model)
        effort_labels: dict[str, str] = {
            effort: f"{EFFORT_LABELS[effort]} effort" for effort in model_info.effort_levels
        }
        self._effort_picker.set_options({"": "Auto effort", **effort_labels})
        self._effort_picker.set_value(
            selection.effort if selection.effort in model_info.effort_levels else ""
        )
        self._effort_picker.setVisible(bool(effort_labels))
        self._mode_picker.set_value(selection.mode)

    async def _prompt_for_model_id(self) -> None:
        if model_id := await prompt_for_text(
            self._composer, "Model id", "Use this model", self._model_picker.value
        ):
            self._select_model(model_id)

    def _select_model(self, model_id: str) -> None:
        if open_run := self._run_manager.current_run:
            open_run.selection.model = model_id
            open_run.state_changed.emit()
        else:
            self._preferences.update_settings(model=model_id)

    def _select_effort(self, effort: str) -> None:
        selected_effort = cast(Effort | None, effort or None)
        if open_run := self._run_manager.current_run:
            open_run.selection.effort = selected_effort
        else:
            self._preferences.update_settings(effort=selected_effort)

    def _select_mode(self, mode: Mode) -> None:
        if open_run := self._run_manager.current_run:
            open_run.set_mode(mode)
        else:
            self._preferences.update_settings(mode=mode)
