"""The top-level window."""

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QMainWindow, QSplitter, QWidget

from workbench.ui.composer.editor import get_local_file_paths
from workbench.ui.composer.view import Composer
from workbench.ui.runs.pane import RunsPane
from workbench.ui.state.window_state import WindowLayout
from workbench.ui.theme import theme
from workbench.ui.welcome.start_page import StartPage
from workbench.ui.widgets import create_column, create_surface
from workbench.ui.widgets.layouts import move_tab_focus
from workbench.ui.window.banners import BannerArea
from workbench.ui.window.center_pane import CenterPane
from workbench.ui.window.header import RunHeader
from workbench.ui.window.inspector import InspectorPane
from workbench.ui.window.status_bar import StatusBar

MIN_WINDOW_SIZE = QSize(720, 540)
MIN_WIDTH_FOR_TWO_COLUMNS_PX = 700
MIN_WIDTH_FOR_THREE_COLUMNS_PX = 1080


class MainWindow(QMainWindow):
    """Lays out the panes, hides side panes that do not fit, and emits window events as signals."""

    first_painted = Signal()
    window_activated = Signal()
    unhandled_key_pressed = Signal(QKeyEvent)
    files_dropped = Signal(list)  # a list of Path
    close_requested = Signal()
    side_pane_requested = Signal()  # emitted before a side pane is shown on request

    def __init__(self, layout: WindowLayout) -> None:
        super().__init__()
        self.runs_pane = RunsPane()
        self.header = RunHeader()
        self.start_page = StartPage()
        self.banners = BannerArea()
        self.composer = Composer()
        self.center_pane = CenterPane(self.header, self.start_page, self.banners, self.composer)
        self.inspector = InspectorPane(layout.inspector_rows)
        self.status_bar = StatusBar()
        self._splitter = QSplitter(childrenCollapsible=False)
        self._requested_visibility: dict[QWidget, bool] = {
            self.runs_pane: layout.runs_shown,
            self.inspector: layout.inspector_shown,
        }
        self._preferred_pane: QWidget = self.runs_pane  # the side pane to show when only one fits
        self._is_pane_forced_visible = False  # whether to show that pane even if none fits
        self._has_painted = False
        self._build_layout()
        self._restore_layout(layout)
        self.setAcceptDrops(True)
        # The layout's minimum size would include side panes, which are hidden in a narrow window.
        self.setMinimumSize(MIN_WINDOW_SIZE)
        self.composer.setFocus()
        self.center_pane.approval_dialog_opened.connect(self._handle_approval_dialog_opened)
        self.center_pane.approval_layout_changed.connect(self._update_responsive_layout)
        theme.style_changed.connect(self._reset_responsive_layout)

    def get_layout_state(self) -> WindowLayout:
        """Return the layout to restore at the next start."""
        return WindowLayout(
            geometry=bytes(self.saveGeometry().data()),
            columns=bytes(self._splitter.saveState().data()),
            inspector_rows=self.inspector.splitter_state,
            runs_shown=self._requested_visibility[self.runs_pane],
            inspector_shown=self._requested_visibility[self.inspector],
        )

    def set_pane_visible(self, pane: QWidget, is_visible: bool = True) -> None:
        """Show `pane` if `is_visible`, else hide it. If only one side pane fits, `pane` has priority."""
        self._requested_visibility[pane] = is_visible
        if is_visible:
            self.side_pane_requested.emit()
            self._preferred_pane, self._is_pane_forced_visible = pane, True
        self._update_responsive_layout()

    def toggle_pane(self, pane: QWidget) -> None:
        """Show the side pane `pane` if it is hidden, and hide it otherwise."""
        self.set_pane_visible(pane, pane.isHidden())

    def open_search(self) -> None:
        """Show the runs pane and focus its search field."""
        self.set_pane_visible(self.runs_pane)
        self.runs_pane.focus_search_field()

    def open_inspector_tab(self, tab_index: int) -> None:
        """Show the inspector and focus its tab at `tab_index`."""
        self.set_pane_visible(self.inspector)
        self.inspector.tab_bar.setCurrentIndex(tab_index)
        self.inspector.tab_bar.setFocus()

    def _build_layout(self) -> None:
        for pane, stretch in ((self.runs_pane, 0), (self.center_pane, 1), (self.inspector, 0)):
            self._splitter.addWidget(pane)
            self._splitter.setStretchFactor(self._splitter.indexOf(pane), stretch)
        root_layout = create_column(self._splitter, self.status_bar, spacing=0)
        root_layout.setStretch(0, 1)
        self.setCentralWidget(create_surface(root_layout))

    def _restore_layout(self, layout: WindowLayout) -> None:
        if not self.restoreGeometry(layout.geometry):
            self.resize(QSize(1440, 900).boundedTo(self.screen().availableSize() * 0.92))
        if not self._splitter.restoreState(layout.columns):
            self._splitter.setSizes([250, 600, min(460, self.width() // 3)])

    def _update_responsive_layout(self) -> None:
        fits_no_pane = self.width() < theme.scale_px(MIN_WIDTH_FOR_TWO_COLUMNS_PX)
        fits_both_panes = self.width() >= theme.scale_px(MIN_WIDTH_FOR_THREE_COLUMNS_PX)
        must_choose_pane = all(self._requested_visibility.values()) and not fits_both_panes
        should_hide_panes = self.center_pane.is_approval_maximized or (
            fits_no_pane and not self._is_pane_forced_visible
        )
        for pane, is_requested in self._requested_visibility.items():
            is_visible = (
                is_requested
                and not should_hide_panes
                and (pane is self._preferred_pane or not must_choose_pane)
            )
            if not is_visible and pane.isAncestorOf(self.focusWidget()):
                # Otherwise Qt would move the focus to the next widget, which may be a button.
                self.center_pane.focus_input_widget()
            pane.setVisible(is_visible)
        self.center_pane.update_responsive_layout(self.size())

    def _handle_approval_dialog_opened(self) -> None:
        # A side pane that does not fit would leave too little width for the dialog's buttons.
        self._is_pane_forced_visible = False

    def _reset_responsive_layout(self) -> None:
        self._is_pane_forced_visible = False
        self._update_responsive_layout()

    def focusNextPrevChild(self, forward: bool) -> bool:
        widgets = self.runs_pane, *self.center_pane.tab_order, self.inspector, self.status_bar
        return move_tab_focus(*widgets, forward=forward) or super().focusNextPrevChild(forward)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._reset_responsive_layout()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._has_painted:
            self._has_painted = True
            self.first_painted.emit()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.window_activated.emit()
        super().changeEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self.unhandled_key_pressed.emit(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if get_local_file_paths(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)  # A move would let the source delete the files.
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        self.files_dropped.emit(get_local_file_paths(event.mimeData()))

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()  # ShutdownController deletes the window after it has suspended the runs.
        self.close_requested.emit()
