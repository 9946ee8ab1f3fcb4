"""The Messages API provider. Import `client` lazily: it loads the SDK, which takes about a second."""
