"""What a run is. Imports nothing else of the package."""
