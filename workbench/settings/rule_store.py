"""Storage for approval rules."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec.structs import replace

from workbench.settings.schema import Rule
from workbench.settings.store import load_settings, update_settings


class RuleStore(Protocol):
    """The source of a run's approval rules, and the destination of "Always allow"."""

    def get_rules(self) -> Sequence[Rule]:
        """Return the current rules. Called for each verdict, so that a change takes effect immediately."""

    def add_rules(self, rules: Iterable[Rule]) -> None:
        """Append those of `rules` that the store does not contain."""


class SettingsRuleStore:
    """The rules in the settings file, which all Workbench processes share."""

    def get_rules(self) -> Sequence[Rule]:
        return load_settings().rules

    def add_rules(self, rules: Iterable[Rule]) -> None:
        update_settings(lambda settings: replace(settings, rules=_merge_rules(settings.rules, rules)))


class MemoryRuleStore:
    """Rules that are independent of the user's settings and are never saved."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self._rules = list(rules)

    def get_rules(self) -> Sequence[Rule]:
        return self._rules

    def add_rules(self, rules: Iterable[Rule]) -> None:
        self._rules = _merge_rules(self._rules, rules)


def _merge_rules(existing_rules: Iterable[Rule], new_rules: Iterable[Rule]) -> list[Rule]:
    return list(dict.fromkeys([*existing_rules, *new_rules]))
