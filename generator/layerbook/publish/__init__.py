"""Puts sites, exports and starter files on disk, without ever losing a file of the user's."""
