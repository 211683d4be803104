"""From runs to numbers, in pure functions."""
