"""Questions to a Prefect server's REST API."""

import httpx

from support.processes import wait_until


def post(url, **body):
    def answer():  # the server says 503 while its SQLite database is locked
        response = httpx.post(url, json=body, timeout=60)
        return response.status_code != 503 and response

    return wait_until(answer, url).raise_for_status().json()


def ask(api, what, **filters):
    return post(f"{api}/{what}/filter", **filters)


def flow_runs(api, name):
    return ask(api, "flow_runs", flow_runs={"name": {"any_": [name]}}, sort="START_TIME_ASC")
