"""Controllers that implement the window's behavior, one per feature.

Each receives the state objects and panes that it uses from `composition_root`. None imports `MainWindow`.
"""
