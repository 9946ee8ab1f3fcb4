"""Keyring access, secret masking, and detection of secret and protected paths."""
