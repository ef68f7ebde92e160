"""One key and its self-signed certificate, which all members of a Dask cluster share.

A Dask port runs any code that is sent to it. Under TLS it listens only to those who hold the key.
"""

from pathlib import Path
from typing import Any

PEM_VARIABLE = "SAITEN_CLUSTER_PEM"
"""Hands the key to a worker process: other users can read a command line, but no environment."""
_ROLES = ("scheduler", "worker", "client")


def new_pem() -> str:
    from distributed import Security

    made = Security.temporary()
    return made.tls_client_key + made.tls_client_cert


def security_from(pem: str) -> Any:
    from distributed import Security

    members = {f"tls_{role}_{part}": pem for role in _ROLES for part in ("cert", "key")}
    return Security(require_encryption=True, tls_ca_file=pem, **members)


def write_pem(path: Path) -> Path:
    """A new key and its certificate, in a file that only this user can read."""
    path.unlink(missing_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    path.write_text(new_pem())
    return path


def dask_variables(pem: Path) -> dict[str, str]:
    """The environment in which a scheduler, a worker or a client uses that file."""
    files = ["CA_FILE", *(f"{role.upper()}__{part}" for role in _ROLES for part in ("CERT", "KEY"))]
    return {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        **{f"DASK_DISTRIBUTED__COMM__TLS__{file}": str(pem) for file in files},
    }
