"""What all readers of tables and logs share: cells, numbers in any locale, units and JSON."""
