"""What the readers of Chrome's event format share: decoding into columns, nesting, and filling a trace's tables."""
