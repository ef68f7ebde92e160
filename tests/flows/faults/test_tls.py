from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

from saiten.infra.workers import CLUSTER_TIMEOUT_VARIABLE
from support.stack import Dask, saiten

pytestmark = pytest.mark.slow
TLS = "DASK_DISTRIBUTED__COMM__TLS"


def credentials(path):
    """Dask's settings for a new self-signed certificate, which is also its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=saiten")
    life = (now - timedelta(1), now + timedelta(1))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *life)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    path.write_bytes(secret + certificate.public_bytes(pem.Encoding.PEM))
    files = ("CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT")
    return {f"{TLS}__{file}": str(path) for file in files}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    env = {**credentials(folder / "ours.pem"), "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    with Dask(folder, env, "tls") as dask:
        dask.add_workers(2)
        yield dask


def test_a_run_works_over_tls(local, secured):
    local.settings["scheduler"] = secured.address
    assert saiten(*local.arguments(), env=secured.env).json
    assert local.whole_runs() == 1


@pytest.mark.parametrize("certificate", ["none", "a stranger's"])
def test_a_driver_without_the_cluster_s_certificate_runs_nothing(
    local, secured, tmp_path, certificate
):
    local.settings["scheduler"], env = secured.address, {}
    if certificate != "none":
        theirs = credentials(tmp_path / "theirs.pem")[f"{TLS}__CLIENT__CERT"]
        env = {**secured.env, f"{TLS}__CLIENT__CERT": theirs, CLUSTER_TIMEOUT_VARIABLE: "3"}
    outcome = saiten(*local.arguments(), env=env)
    assert outcome.returncode in (2, 3)
    assert "TLS" in outcome.stderr and outcome.stderr.count("\n") == 1, outcome.stderr
    assert local.cues.measured() == []
