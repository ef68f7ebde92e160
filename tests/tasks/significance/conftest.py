from support.nights import nights  # noqa: F401
