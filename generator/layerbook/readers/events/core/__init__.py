"""What all event traces share: decoding into columns, nesting, steps, and the way from there to a run."""
