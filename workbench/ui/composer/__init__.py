"""The message composer: its editor, attachments, option pickers and file completion."""
