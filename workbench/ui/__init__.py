"""The desktop front end, and the only package that imports Qt.

From the top layer down: `app` starts the application, `actions` declares the menu commands,
`composition_root` creates and connects the `controllers` that implement them, `window` lays out the panes,
and `state` holds the open runs, drafts and settings. Each pane is a package; the panes share `diff`, `code`,
`widgets` and `theme`.
"""

import PySide6.QtCore  # noqa: F401 (installs the import hook that is removed below)

from workbench.common.startup import remove_pyside_import_hook

remove_pyside_import_hook()
