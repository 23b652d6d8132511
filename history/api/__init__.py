"""The HTTP API, and the server that also carries the pages."""
