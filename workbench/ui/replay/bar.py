"""The replay bar, which replaces the composer during a replay, and its marker navigation controls."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QPointF, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QActionGroup, QHideEvent, QKeyEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QLayout, QMenu, QPushButton, QWidget

from workbench.common.formatting import format_count
from workbench.history.replay import MARKER_KINDS, MarkerKind, Replay
from workbench.ui.replay.scrubber import Scrubber, draw_marker
from workbench.ui.subscription import EventSubscription
from workbench.ui.theme import get_icon, theme
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_column,
    create_icon_button,
    create_label,
    create_row,
    set_button_menu,
    set_icon_button_name,
)

PLAYBACK_SPEEDS = (0.5, 1, 2, 4, 8, 16)
_FRAME_INTERVAL_MS = 33
_MIN_WIDTH_FOR_CAPTIONS_PX = 600


class MarkerNavigator(QWidget):
    """Previous and Next buttons for one marker kind. Its icon and caption are the scrubber's legend."""

    jump_requested = Signal(str, int)  # marker kind, direction (1 or -1)

    def __init__(self, marker_kind: MarkerKind) -> None:
        super().__init__()
        self._marker_kind = marker_kind
        self._marker_count = 0
        self._caption = create_label("", "small")
        self._buttons = {
            -1: self._create_jump_button("chevron-left", "Previous", -1),
            1: self._create_jump_button("chevron-right", "Next", 1),
        }
        self.setLayout(
            create_row(_MarkerIcon(marker_kind), self._caption, 2, *self._buttons.values(), spacing=0)
        )

    def set_replay(self, replay: Replay) -> None:
        """Load the count of `_marker_kind` markers in `replay`, and hide the navigator if it is 0."""
        self._marker_count = len(replay.get_marker_times(self._marker_kind))
        self.setToolTip(format_count(self._marker_count, self._marker_kind))
        self.setVisible(self._marker_count > 0)

    def set_full_caption(self, use_full_caption: bool) -> None:
        """Show the count and the kind ("3 errors") if `use_full_caption`, otherwise only the count."""
        marker_count = self._marker_count
        self._caption.setText(
            format_count(marker_count, self._marker_kind) if use_full_caption else f"{marker_count:,}"
        )

    def update_buttons(self, replay: Replay) -> None:
        """Enable each button only if `replay` has a marker of this kind in that direction."""
        for direction, button in self._buttons.items():
            button.setEnabled(replay.has_adjacent_marker(self._marker_kind, direction))

    def _create_jump_button(self, icon_name: str, direction_label: str, direction: int) -> QPushButton:
        button = create_icon_button(
            icon_name,
            f"{direction_label} {self._marker_kind}",
            lambda: self.jump_requested.emit(self._marker_kind, direction),
        )
        button.setStyleSheet("QPushButton { padding: 2px 0; }")
        return button


class _MarkerIcon(QWidget):
    def __init__(self, marker_kind: MarkerKind) -> None:
        super().__init__()
        self._marker_kind = marker_kind

    def sizeHint(self) -> QSize:
        return QSize(theme.scale_px(15), theme.scale_px(15))

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        center = QPointF(theme.scale_px(6), self.height() / 2)
        with QPainter(self) as painter:
            draw_marker(painter, self._marker_kind, center, theme.scale_px(4))


class ReplayBar(QFrame):
    """Playback controls, a scrubber and marker navigation for a `Replay`. Hiding the bar pauses it."""

    fork_requested = Signal(int)  # the `seq` of the event to fork from
    close_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._replay: Replay | None = None
        self._subscription = EventSubscription(self, self._handle_rows_changed)
        self._speed = 1.0
        self._last_frame_time = 0.0
        self._playback_timer = QTimer(self, interval=_FRAME_INTERVAL_MS)
        self._playback_timer.timeout.connect(self._advance_playback)

        self._scrubber = Scrubber()
        self._scrubber.seek_requested.connect(self._seek_to_time)
        self._scrubber.setFocusProxy(self)  # arrow keys must step by event, not move the slider
        self._play_button = create_icon_button("play", "Play", self.toggle_playback)
        self._back_button = create_icon_button("chevron-left", "Step back", lambda: self.step_playback(-1))
        self._forward_button = create_icon_button(
            "chevron-right", "Step forward", lambda: self.step_playback(1)
        )
        self._speed_button = create_button("1×", variant="quiet", tooltip="Speed")
        self._speed_button.setAccessibleName("Speed")
        set_button_menu(self._speed_button, self._create_speed_menu())
        self._position_label = ElidedLabel("", "small")
        self._navigators = [MarkerNavigator(marker_kind) for marker_kind in MARKER_KINDS]
        for navigator in self._navigators:
            navigator.jump_requested.connect(self.jump_to_marker)
        self._build_layout()
        self.setProperty("surface", "card")
        self.setAccessibleName("Replay")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    @property
    def is_playing(self) -> bool:
        return self._playback_timer.isActive()

    def set_replay(self, replay: Replay | None) -> None:
        """Pause and attach the controls to `replay`, or detach them if it is None."""
        self.pause_playback()
        self._subscription.set_event_source(replay)
        self._replay = replay
        if replay:
            self._scrubber.set_replay(replay)
            for navigator in self._navigators:
                navigator.set_replay(replay)
            self._update_captions()
            self._handle_rows_changed(())

    def toggle_playback(self) -> None:
        """Pause if playing; otherwise play, from the start if the replay is at its end."""
        if self.is_playing:
            self.pause_playback()
        elif self._replay:
            if self._replay.is_at_end:
                self._replay.seek_to_start()
            self._last_frame_time = time.monotonic()
            self._playback_timer.start()
            self._update_play_button("pause", "Pause")

    def pause_playback(self) -> None:
        """Stop playback at the current position."""
        self._playback_timer.stop()
        self._update_play_button("play", "Play")

    def step_playback(self, direction: int) -> None:
        """Pause and seek to the next (`direction` 1) or previous (-1) event that changes a row."""
        self._pause_and_apply(lambda replay: replay.seek_adjacent_row_change(direction))

    def jump_to_marker(self, marker_kind: MarkerKind, direction: int) -> None:
        """Pause and seek to the next (`direction` 1) or previous (-1) marker of `marker_kind`."""
        self._pause_and_apply(lambda replay: replay.seek_adjacent_marker(marker_kind, direction))

    def seek_to_start(self) -> None:
        """Pause and seek to the start of the replay."""
        self._pause_and_apply(Replay.seek_to_start)

    def seek_to_end(self) -> None:
        """Pause and seek to the end of the replay."""
        self._pause_and_apply(Replay.seek_to_end)

    def set_speed(self, speed: float) -> None:
        """Set the playback rate to the multiplier `speed`; 1 is normal speed."""
        self._speed = speed
        self._speed_button.setText(f"{speed:g}×")

    def _build_layout(self) -> None:
        start_button = create_icon_button("to-start", "Go to the start", self.seek_to_start)
        end_button = create_icon_button("to-end", "Go to the end", self.seek_to_end)
        close_button = create_icon_button("close", "Close the replay", self.close_requested.emit)
        playback_controls = create_row(
            start_button,
            self._back_button,
            self._play_button,
            self._forward_button,
            end_button,
            self._speed_button,
            spacing=0,
        )
        top_row = create_row(playback_controls, self._position_label, close_button, spacing=6)
        top_row.setStretch(1, 1)
        self._position_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        fork_button = create_button("Fork from here", self._request_fork)
        bottom_row = create_row(2, *self._navigators, STRETCH, fork_button, spacing=6)
        layout = create_column(top_row, self._scrubber, bottom_row, spacing=4, margins=(10, 8, 10, 10))
        layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
        self.setLayout(layout)

    def _create_speed_menu(self) -> QMenu:
        menu = QMenu(self)
        action_group = QActionGroup(menu)
        for speed in PLAYBACK_SPEEDS:
            action = menu.addAction(f"{speed:g}×", partial(self.set_speed, speed))
            action.setCheckable(True)
            action.setChecked(speed == self._speed)
            action_group.addAction(action)
        return menu

    def _update_play_button(self, icon_name: str, accessible_name: str) -> None:
        self._play_button.setIcon(get_icon(icon_name))
        set_icon_button_name(self._play_button, accessible_name)

    def _pause_and_apply(self, operation: Callable[[Replay], None]) -> None:
        self.pause_playback()
        if self._replay:
            operation(self._replay)

    def _seek_to_time(self, elapsed_seconds: float) -> None:
        if self._replay:
            self._replay.seek_to_time(elapsed_seconds)

    def _advance_playback(self) -> None:
        assert self._replay
        previous_frame_time, self._last_frame_time = self._last_frame_time, time.monotonic()
        if not self._scrubber.isSliderDown():
            frame_seconds = self._last_frame_time - previous_frame_time
            self._replay.seek_to_time(self._replay.elapsed_seconds + frame_seconds * self._speed)
            if self._replay.is_at_end:
                self.pause_playback()

    def _request_fork(self) -> None:
        self._pause_and_apply(lambda replay: self.fork_requested.emit(replay.seq))

    def _handle_rows_changed(self, changed_row_indexes: Sequence[int]) -> None:
        assert self._replay
        replay = self._replay
        self._scrubber.set_elapsed_time(replay.elapsed_seconds)
        self._position_label.setText(f"Event {replay.position:,} of {len(replay.events):,}")
        self._back_button.setEnabled(replay.has_adjacent_change(-1))
        self._forward_button.setEnabled(replay.has_adjacent_change(1))
        for navigator in self._navigators:
            navigator.update_buttons(replay)

    def _update_captions(self) -> None:
        for navigator in self._navigators:
            navigator.set_full_caption(self.width() >= theme.scale_px(_MIN_WIDTH_FOR_CAPTIONS_PX))

    def minimumSizeHint(self) -> QSize:
        """Return a fixed minimum width; the layout's minimum would reserve space for full captions."""
        return QSize(theme.scale_px(340), super().minimumSizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_captions()

    def hideEvent(self, event: QHideEvent) -> None:
        self.pause_playback()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        match event.key():
            case Qt.Key.Key_Space:
                self.toggle_playback()
            case Qt.Key.Key_Left:
                self.step_playback(-1)
            case Qt.Key.Key_Right:
                self.step_playback(1)
            case Qt.Key.Key_Home:
                self.seek_to_start()
            case Qt.Key.Key_End:
                self.seek_to_end()
            case _:
                super().keyPressEvent(event)
