"""The window's state, without widgets: settings, open runs, drafts and pending approvals."""
