"""Command execution: process trees, output capture, and the sandbox that captures file writes."""
