"""From a folder to runs: discovery, declared facts, the cache and parallel work."""
