import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.clouds", "support.databases", "support.s3", "support.stack"]

# No test may use the developer's own storage or Prefect.
_OWN_SETTINGS = ("AWS_", "AZURE_", "FSSPEC_", "GOOGLE_", "MLFLOW_", "PG", "PREFECT_")
for name in [name for name in os.environ if name.startswith(_OWN_SETTINGS)]:
    del os.environ[name]
_home = tempfile.TemporaryDirectory(prefix="saiten-tests-", ignore_cleanup_errors=True)
os.environ.update(
    AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull, PREFECT_HOME=_home.name
)

# Nothing that a test starts may report home or look for credentials beyond this machine.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    GCSFS_NO_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    NO_GCE_CHECK="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)

# A slow machine would otherwise add lines of progress to what commands print.
os.environ["SAITEN_PROGRESS_SECONDS"] = "0"

# Commands and workers can import the metrics that tests define.
_paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _paths))

# Kernels are tested with bounds checking. Numba's cache ignores that setting, so it is kept apart.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / "build" / "checked-kernels")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=6)
settings.load_profile("seeded")

_SERVERS = {"s3_server", "gcs_server", "azure_server", "postgres_server", "prefect_server"}
_SERVERS |= {"shared_dask", "new_dask"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _SERVERS & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        # The Prefect server is slow to start, so only one of xdist's processes does.
        if "prefect_server" in item.fixturenames and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("prefect"))
