"""Any table of layers."""

from layerbook.readers.table.reader import find_table, read, read_grid, recognise

__all__ = ["find_table", "read", "read_grid", "recognise"]
