"""The MkDocs plugin."""

from layerbook.plugin.hooks import LayerbookPlugin, Options

__all__ = ["LayerbookPlugin", "Options"]
