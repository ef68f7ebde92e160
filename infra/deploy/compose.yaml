# The whole stack on one machine. docs/reference/operations.md says how to use it.
# A Dask port runs any code that is sent to it, so none is published. The host's users can
# still reach a container's own address, so Dask takes a key, and Prefect a password.
name: saiten

x-saiten: &saiten
  image: saiten:cpu
  pull_policy: never
  init: true
  restart: unless-stopped

x-dask: &dask
  <<: *saiten
  secrets: [{ source: dask.pem, uid: "1000", mode: 0400 }]

x-tls: &tls
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /run/secrets/dask.pem

x-storage: &storage
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_ACCESS_KEY_ID: saiten
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET to a password of your choice}

# Workers ask the judge and fetch models. A variable that is not set here is not set there.
x-worker: &worker
  <<: [*storage, *tls]
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  HF_TOKEN:

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway checks credentials, so the rest stays inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 -s3.config=/s3.json
    configs: [{ source: identities, target: /s3.json }]
    volumes: [s3:/data]
    ports: ["127.0.0.1:8333:8333"]

  prefect:
    <<: *saiten
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_API_AUTH_STRING: saiten:${PREFECT_SECRET:?set PREFECT_SECRET to a password}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/ui
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 4200))"]
      start_period: 3m
    volumes: [prefect:/home/saiten]
    ports: ["127.0.0.1:4200:4200"]

  scheduler:
    <<: *dask
    command: >-
      dask scheduler --protocol tls --host scheduler
      --no-dashboard --dashboard-address 127.0.0.1:8787
    environment: *tls

  cpu-worker:
    <<: *dask
    command: [sh, -c, 'exec saiten worker tls://scheduler:8786 --host "$$(hostname -i)"']
    environment: *worker
    depends_on: [scheduler]

  gpu-worker:
    <<: *dask
    image: saiten:gpu
    profiles: [gpu]
    command: [sh, -c, 'exec saiten worker tls://scheduler:8786 --gpu --host "$$(hostname -i)"']
    environment: *worker
    depends_on: [scheduler]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  # For one command: docker compose run --rm driver saiten score ... --scheduler tls://scheduler:8786
  driver:
    <<: *dask
    profiles: [driver]
    command: saiten serve /evaluations/nightly.yaml
    environment:
      <<: *worker
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: saiten:${PREFECT_SECRET}
    volumes: ["${EVALUATIONS:-.}:/evaluations:ro"]
    depends_on:
      prefect: { condition: service_healthy }
      s3: { condition: service_started }
      cpu-worker: { condition: service_started }

configs:
  identities:
    content: |
      {"identities": [{"name": "saiten", "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{"accessKey": "saiten", "secretKey": "${S3_SECRET}"}]}]}

secrets:
  dask.pem:
    environment: DASK_PEM

volumes:
  s3:
  prefect:
