"""Model providers: building requests from a run's events, and parsing streamed responses."""
