"""A comparison as words, as a page, as Markdown for a job summary and as JSON."""
