"""User settings, endpoints, stored approval rules and API keys."""
