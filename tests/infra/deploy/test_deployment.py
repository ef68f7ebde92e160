"""The deployment files, checked with all that works without a container engine."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import jsonschema
import pytest
import typer
import yaml
from distributed.cli import dask_scheduler as scheduler_command

from saiten.flows.cli.commands import app
from saiten.infra.workers import CLUSTER_TIMEOUT_VARIABLE, new_pem
from saiten.tasks.store.runs import RunStore
from support.data import ROOT
from support.processes import free_port, running, wait_until
from support.s3 import TOOLS, missing, tool
from support.stack import saiten

DEPLOY = ROOT / "infra" / "deploy"


@pytest.fixture(scope="module")
def compose():
    command = [tool("docker-compose", "compose"), "--profile=*", "config", "--format=json"]
    env = {**os.environ, "S3_SECRET": "chosen", "OPENAI_API_KEY": "dummy"}
    env |= {"PREFECT_SECRET": "password", "DASK_PEM": "key and certificate"}
    env.pop("OPENAI_BASE_URL", None)
    return json.loads(subprocess.check_output(command, cwd=DEPLOY, env=env))


@pytest.fixture(scope="module")
def kubernetes():
    documents = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    return {document["kind"]: document for document in documents}


def options(command):
    """What the real program makes of a container's command."""
    if command[0] == "sh":
        command = shlex.split(command[2])[1:]
    program = scheduler_command.main
    if command[0] == "saiten":
        program = typer.main.get_command(app).commands[command[1]]
    return program.make_context(command[1], command[2:]).params


def closed(schema):
    """The schema, refusing the unknown fields that Kubernetes would drop in silence."""
    if not isinstance(schema, dict):
        return schema
    shut = {"additionalProperties": False} if "properties" in schema else {}
    return shut | {key: closed(value) for key, value in schema.items()}


def test_compose_publishes_no_dask_port_and_the_others_on_loopback(compose):
    services = compose["services"].items()
    published = {(name, port["host_ip"]) for name, s in services for port in s.get("ports", [])}
    assert published == {("s3", "127.0.0.1"), ("prefect", "127.0.0.1")}


def test_compose_runs_commands_that_exist_with_a_key_that_s3_knows(compose):
    services = compose["services"]
    assert options(services["scheduler"]["command"])["host"] == "scheduler"
    assert options(services["driver"]["command"])["paths"]
    [identity] = json.loads(compose["configs"]["identities"]["content"])["identities"]
    for name, gpu in (("cpu-worker", False), ("gpu-worker", True)):
        assert options(services[name]["command"])["gpu"] is gpu
        secret = services[name]["environment"]["AWS_SECRET_ACCESS_KEY"]
        assert secret == identity["credentials"][0]["secretKey"] == "chosen"


def test_compose_gives_dask_a_key_and_prefect_a_password(compose):
    services = compose["services"]
    assert options(services["scheduler"]["command"])["protocol"] == "tls"
    for name in ("scheduler", "cpu-worker", "gpu-worker", "driver"):
        [secret], environment = services[name]["secrets"], services[name]["environment"]
        assert environment["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
        files = {value for key, value in environment.items() if "__TLS__" in key}
        assert files == {f"/run/secrets/{secret['source']}"}
    asked = services["prefect"]["environment"]["PREFECT_SERVER_API_AUTH_STRING"]
    assert asked == services["driver"]["environment"]["PREFECT_API_AUTH_STRING"]
    assert asked == "saiten:password"


@pytest.mark.parametrize("service", ["cpu-worker", "gpu-worker", "driver"])
def test_compose_passes_the_judge_s_key_and_no_empty_url(compose, service):
    environment = compose["services"][service]["environment"]
    assert environment["OPENAI_API_KEY"] == "dummy"
    assert environment.get("OPENAI_BASE_URL") is None


@pytest.mark.parametrize("kind", ["DaskCluster", "DaskWorkerGroup"])
def test_the_manifest_fits_the_operator_s_schema(kubernetes, kind):
    definition = next(TOOLS.glob(f"dask-operator/**/crds/{kind.lower()}.yaml"), None)
    if definition is None:
        missing("The Dask operator")
    [version] = yaml.load(definition.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    schema = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    jsonschema.Draft4Validator(closed(schema)).validate(kubernetes[kind]["spec"])
    [container] = kubernetes[kind]["spec"]["worker"]["spec"]["containers"]
    assert options(container["args"])["gpu"] is (kind == "DaskWorkerGroup")


def test_the_manifest_keeps_dask_inside_the_cluster(kubernetes):
    assert kubernetes["DaskCluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    guarded = kubernetes["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]
    assert guarded == {"dask.org/cluster-name": kubernetes["DaskCluster"]["metadata"]["name"]}


def as_process(pod, kubernetes, secret):
    """A pod's command and variables, with the folder `secret` in place of its TLS volume."""
    [container], [volume] = pod["containers"], pod["volumes"]
    [mount], config = container["volumeMounts"], kubernetes["ConfigMap"]
    assert mount["name"] == volume["name"] and volume["secret"]["secretName"] == "saiten-tls"
    assert {"configMapRef": config["metadata"]} in container["envFrom"]
    env = {key: text.replace(mount["mountPath"], secret) for key, text in config["data"].items()}
    env |= {each["name"]: each["value"] for each in container["env"] if "value" in each}
    program, *arguments = container["args"]
    return [Path(sys.executable).with_name(program), *arguments], {**os.environ, **env}


@pytest.mark.slow
def test_the_manifest_s_pods_talk_over_tls_and_turn_a_driver_without_the_key_away(
    kubernetes, tmp_path
):
    pem = new_pem()
    for name in ("ca.crt", "tls.crt", "tls.key"):
        (tmp_path / name).write_text(pem)
    (tmp_path / "in.csv").write_text("prediction,target\n1,2\n3,3\n")
    cluster = kubernetes["DaskCluster"]["spec"]
    pods = [
        cluster["scheduler"],
        cluster["worker"],
        kubernetes["DaskWorkerGroup"]["spec"]["worker"],
    ]
    (scheduler, scheduler_env), (worker, env), (gpu_worker, gpu_env) = (
        as_process(pod["spec"], kubernetes, str(tmp_path)) for pod in pods
    )
    assert gpu_env == env and gpu_worker[:3] == worker[:3]

    port, web = free_port(), f"127.0.0.1:{free_port()}"
    scheduler += ["--host=127.0.0.1", f"--port={port}", f"--dashboard-address={web}"]
    worker = [
        str(part).replace("saiten-scheduler:8786", f"127.0.0.1:{port}") for part in worker[:-1]
    ] + [worker[-1].replace("$(POD_IP)", "127.0.0.1")]
    with (
        running(scheduler, tmp_path / "scheduler.log", env=scheduler_env),
        running(worker, log := tmp_path / "worker.log", env=env),
    ):
        wait_until(lambda: "Joined" in log.read_text(), "the worker")
        command = ["score", tmp_path / "in.csv", "-m", "mae", "--json", "--scheduler"]
        assert (
            saiten(*command, f"tls://127.0.0.1:{port}", env=env).json["scores"][0]["value"] == 0.5
        )
        plain = saiten(*command, f"tcp://127.0.0.1:{port}", env={CLUSTER_TIMEOUT_VARIABLE: "2"})
        assert plain.returncode == 3 and "No Dask scheduler answered" in plain.stderr
        # The readiness probe and the operator have no key, and need these two alone.
        assert httpx.get(f"http://{web}/health").is_success
        assert httpx.get(f"http://{web}/api/v1/get_workers").json()["num_workers"] == 1
        assert httpx.get(f"http://{web}/info/logs.html").status_code == 404


def test_the_images_copy_every_package_and_have_every_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    text = "".join(file.read_text() for file in DEPLOY.glob("*.Dockerfile"))
    copied = " ".join(re.findall(r"^COPY (.+) \S+$", text, re.MULTILINE)).split()
    packages = project["tool"]["setuptools"]["package-dir"].values()
    folders = {package.split("/")[0] for package in packages}
    assert set(copied) >= {"pyproject.toml", project["project"]["readme"], *folders}
    assert all((ROOT / name).exists() for name in copied)
    extras = ",".join(re.findall(r"(?:EXTRAS=|/source\[)([a-z,]+)", text)).split(",")
    assert {*extras, "all"} == set(project["project"]["optional-dependencies"])


def test_the_gpu_image_has_the_tested_torch_and_finds_the_driver_on_gke():
    text = (DEPLOY / "gpu.Dockerfile").read_text()
    [tested] = re.findall(r"torch==(\S+)", (ROOT / "Makefile").read_text())
    assert f"ARG TORCH={tested}\n" in text and '"torch==${TORCH}"' in text
    assert re.search(r" PATH=\S*/usr/local/nvidia/bin", text)
    assert re.search(r" LD_LIBRARY_PATH=\S*/usr/local/nvidia/lib64", text)


def test_prefect_yaml_deploys_a_flow_that_a_prefect_worker_runs(prefect_api, tmp_path):
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.deployments import run_deployment
    from prefect.workers.process import ProcessWorker

    def prefect(*arguments):
        command = [sys.executable, "-m", "prefect", "--no-prompt", *arguments]
        env = {**os.environ, "EVALUATIONS": str(tmp_path), "PREFECT_WORKER_PREFETCH_SECONDS": "0"}
        subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=600)

    (tmp_path / "in.csv").write_text("prediction,target\n1,2\n3,3\n")
    (tmp_path / "nightly.yaml").write_text("input: in.csv\nmetrics: [mae]\nout: results\n")
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        client.create_work_pool(
            WorkPoolCreate(name="saiten", type="process", base_job_template=template)
        )
        prefect("deploy", "--all", "--prefect-file", DEPLOY / "prefect.yaml")
        deployment = client.read_deployment_by_name("saiten-evaluate/nightly")
        assert deployment.schedules[0].schedule.cron == "0 3 * * *"
        run = run_deployment(deployment.id, timeout=0)
        prefect("worker", "start", "--pool=saiten", "--run-once", "--install-policy=never")
        assert client.read_flow_run(run.id).state.is_completed()
        client.delete_deployment(deployment.id)
    assert RunStore.at(str(tmp_path / "results")).history()["value"][0] == 0.5
