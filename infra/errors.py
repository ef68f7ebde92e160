"""How storage and clusters fail. Every message names the cause and the remedy."""


class InfraError(Exception):
    """Storage or the cluster failed."""


class Refused(InfraError):
    """A location, an address or credentials are wrong, so trying again cannot help."""
