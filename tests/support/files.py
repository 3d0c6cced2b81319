"""Helpers for tests that compare directories."""


def read_tree(directory):
    """Return the content of every file below `directory`, by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }
