"""Traces in Chrome's event format."""
