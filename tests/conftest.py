import os
from pathlib import Path

from hypothesis import HealthCheck, settings

pytest_plugins = ["support.s3"]

# Nothing that a test starts may report home or look for credentials beyond this machine.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)
os.environ.pop("PREFECT_API_URL", None)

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
settings.load_profile("seeded")
