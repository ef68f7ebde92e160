"""How Saiten reaches a bucket on S3, in the terms of libraries built on Rust's `object_store`."""

import re
from functools import partial
from typing import Any

from fsspec.asyn import sync

from saiten.infra.storage.filesystems import connect
from saiten.infra.storage.remote import attempt

_AMAZON = re.compile(r"https://s3(\.[\w-]+)?\.amazonaws\.com")
"""Amazon's usual endpoints, which follow from the region."""


def object_store_options(url: str) -> dict[str, str]:
    """The endpoint, region and credentials that s3fs has settled on, from whichever settings.

    The names are those of `AmazonS3ConfigKey`. With them, the library looks for no credentials.
    """
    return attempt("open", url, partial(_options, url))


def _options(url: str) -> dict[str, str]:
    filesystem, path = connect(url)
    bucket, client = path.partition("/")[0], filesystem.s3.meta
    region = _region_of(filesystem, bucket) or client.region_name.replace("aws-global", "us-east-1")
    options = {"aws_region": region, **_credentials(filesystem)}
    if not _AMAZON.fullmatch(endpoint := client.endpoint_url):
        if (client.config.s3 or {}).get("addressing_style") == "virtual":
            endpoint = endpoint.replace("://", f"://{bucket}.", 1)
            options["aws_virtual_hosted_style_request"] = "true"
        options["aws_endpoint_url"] = endpoint
    switches = {
        "aws_allow_http": endpoint.startswith("http:"),
        "aws_request_payer": filesystem.requester_pays,
        "allow_invalid_certificates": filesystem.client_kwargs.get("verify") is False,
    }
    return options | {name: "true" for name, is_on in switches.items() if is_on}


def _credentials(filesystem: Any) -> dict[str, str]:
    if filesystem.anon:
        return {"aws_skip_signature": "true"}
    names = "aws_access_key_id", "aws_secret_access_key", "aws_session_token"
    own = filesystem.key, filesystem.secret, filesystem.token
    values = [value or filesystem.client_kwargs.get(n) for n, value in zip(names, own, strict=True)]
    if not values[0]:  # then they are the environment's, a profile's or a role's
        found = sync(filesystem.loop, filesystem.session.get_credentials)
        frozen = sync(filesystem.loop, found.get_frozen_credentials)
        values = [frozen.access_key, frozen.secret_key, frozen.token]
    return {name: value for name, value in zip(names, values, strict=True) if value}


def _region_of(filesystem: Any, bucket: str) -> str | None:
    """botocore follows a bucket to its region, and `object_store` does not.

    S3 names the region even to a role that may not ask about the bucket.
    """
    try:
        response = filesystem.call_s3("head_bucket", Bucket=bucket)
    except OSError as error:
        response = getattr(error.__cause__, "response", None) or {}
    return response.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get("x-amz-bucket-region")
