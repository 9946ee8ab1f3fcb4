"""HTTP requests, each restricted to an approved host."""
