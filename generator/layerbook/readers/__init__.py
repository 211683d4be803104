"""From bytes to traces, or to the run of a table. Readers decode and name, and judge nothing."""
