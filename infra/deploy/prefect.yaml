# A nightly evaluation on a Prefect work pool whose workers have Saiten installed.
#   prefect work-pool create saiten --type process
#   EVALUATIONS=/folder/on/the/worker prefect deploy --all --prefect-file infra/deploy/prefect.yaml
#   prefect worker start --pool saiten
name: saiten

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $EVALUATIONS }}"

deployments:
  - name: nightly
    entrypoint: saiten.flows.flow.evaluate
    parameters:
      config: nightly.yaml
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    # A late run must be published before the next looks for its baseline.
    concurrency_limit: 1
    work_pool:
      name: saiten
