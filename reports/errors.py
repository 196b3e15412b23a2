"""The error of a folder that cannot be used."""


class FolderError(ValueError):
    """A folder cannot be read, or written, as asked. The message needs no traceback."""
