# The driver, the Dask scheduler, the Prefect server and CPU workers. From the source folder:
#   docker build -f infra/deploy/cpu.Dockerfile -t saiten:cpu .

# Kernels are compiled for a whole family of processors, so that any machine can load them.
# Polars needs as much as x86-64-v3 too.
FROM python:3.11-slim AS amd64
ENV NUMBA_CPU_NAME=x86-64-v3
FROM python:3.11-slim AS arm64
ENV NUMBA_CPU_NAME=generic

FROM ${TARGETARCH}
ENV NUMBA_CPU_FEATURES=""

COPY pyproject.toml README.md /source/
COPY flows /source/flows
COPY tasks /source/tasks
COPY metrics /source/metrics
COPY infra /source/infra

# Add bertscore to run encoders where there is no GPU worker.
ARG EXTRAS=ja,spice,judge,meteor,math,postgres,duckdb,avro,delta,iceberg,gcs,azure,hf,mlflow
RUN pip install --no-cache-dir "/source[${EXTRAS}]" \
    && if pip show --quiet spacy; then python -m spacy download en_core_web_sm; fi \
    && useradd --create-home --uid 1000 saiten

USER 1000
WORKDIR /home/saiten
ENV NUMBA_CACHE_DIR=/home/saiten/.cache/numba \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
RUN saiten compile
CMD ["saiten", "--help"]
