"""URLs that a library reads natively. Its options for a store are put in fsspec's terms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from barca import observe, reads

Options = dict[str, Any]
# The names that polars and pyarrow have for each of s3fs's options, without any `aws_`.
_S3 = {
    **dict.fromkeys(("access_key_id", "access_key"), "key"),
    **dict.fromkeys(("secret_access_key", "secret_key"), "secret"),
    **dict.fromkeys(("session_token", "token"), "token"),
    **dict.fromkeys(("endpoint_url", "endpoint", "endpoint_override"), "endpoint_url"),
    **dict.fromkeys(("region", "default_region"), "region"),
    **dict.fromkeys(("skip_signature", "anonymous"), "anon"),
    "profile": "profile",
}
_GCS = {
    **dict.fromkeys(("service_account", "service_account_path", "access_token"), "token"),
    **dict.fromkeys(("application_credentials", "bearer_token"), "token"),
    **dict.fromkeys(("endpoint_override", "base_url"), "endpoint_url"),
    **dict.fromkeys(("skip_signature", "anonymous"), "anon"),
}
_AZURE = {
    **dict.fromkeys(("account_key", "access_key"), "account_key"),
    **dict.fromkeys(("sas_token", "sas_key"), "sas_token"),
    **{name: name for name in ("account_name", "client_id", "client_secret", "tenant_id")},
}
_NAMES = {
    **dict.fromkeys(("s3", "s3a"), _S3),
    **dict.fromkeys(("gs", "gcs"), _GCS),
    **dict.fromkeys(("az", "abfs", "abfss"), _AZURE),
}
_PREFIXES = "aws_", "google_", "azure_", "storage_"


def _translated(names: Mapping[str, str], given: Mapping[str, Any]) -> Options:
    options: Options = {}
    for name, value in given.items():
        name = name.lower()
        for prefix in _PREFIXES:
            name = name.removeprefix(prefix)
        if name in names and value and value != "false":
            options[names[name]] = value
    if "://" not in options.get("endpoint_url", "://"):
        options["endpoint_url"] = f"{given.get('scheme') or 'https'}://{options['endpoint_url']}"
    if region := options.pop("region", None):
        options["client_kwargs"] = {"region_name": region}
    if options.pop("anon", None):
        options.update({"token": "anon"} if names is _GCS else {"anon": True})
    return options


def read_url(url: str, given: Mapping[str, Any]) -> None:
    """An object store's is an input. Any other server makes a snapshot."""
    parts = urlsplit(url)
    if parts.scheme not in _NAMES:
        return observe.read(reads.HOST, parts.hostname or parts.scheme)
    if _NAMES[parts.scheme] is _S3 and (
        parts.password or "=" in parts.query
    ):  # As pyarrow takes them.
        keys = {"access_key": parts.username or "", "secret_key": parts.password or ""}
        given = {
            **dict(parse_qsl(parts.query)),
            **{k: unquote(v) for k, v in keys.items()},
            **given,
        }
        url = f"{parts.scheme}://{parts.hostname}{parts.path}"
    return observe.track(url, _translated(_NAMES[parts.scheme], given))
