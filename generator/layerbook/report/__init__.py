"""From numbers to the files of a site: `{path: content}`."""
