"""Policies: the built-in ones, the user's own, and models behind a server."""
