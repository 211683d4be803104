"""The profilers' own files. Each reader restates its file as events, to which the dialects of `events` give meaning."""
