"""Sending email exactly as the user approved it."""
