"""The pages shown when there is no conversation to display: API key entry and the start page."""
