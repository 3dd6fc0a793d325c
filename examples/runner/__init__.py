"""What the examples share: ingest, query, export and chart."""


class Failure(Exception):
    """Something that the user can mend, and that needs no traceback."""
