"""Runs: the append-only event log, the state derived from it, and the blob store."""
