"""Failures that are the operator's to read, as opposed to bugs."""

from __future__ import annotations


class CleanupError(Exception):
    """The message names the cause and never holds a password."""


class MissingLibraryError(CleanupError):
    """The message is the library's name on PyPI."""


class NoCredentialsError(CleanupError):
    """Nothing says which cloud to talk to."""
