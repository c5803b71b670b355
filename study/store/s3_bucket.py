"""One folder of an S3-compatible bucket, at one request for each file.

It asks nothing about the bucket as a whole, so a key that is limited to the folder is enough.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qsl, unquote, urlsplit

from botocore.exceptions import BotoCoreError, ClientError

from study.support import proxies
from study.support.errors import StudyError
from study.support.privacy.secrets import one_line, redact

ERRORS = (BotoCoreError, ClientError, OSError, ValueError)
REQUESTS_AT_ONCE = 16
_OPTIONS = ("endpoint_override", "scheme", "region")


def check_uri(uri: str) -> None:
    if not uri.startswith("s3://") or not urlsplit(uri).netloc:
        raise StudyError(f"--storage {redact(uri)}: expected s3://BUCKET/FOLDER")
    if redact(uri) != uri:
        raise StudyError(
            "--storage: put the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in "
            "the address"
        )
    if unknown := [name for name, _ in parse_qsl(urlsplit(uri).query) if name not in _OPTIONS]:
        raise StudyError(f"--storage: {unknown[0]} is none of its options, {', '.join(_OPTIONS)}")


class BucketFolder:
    def __init__(self, uri: str, name: str) -> None:
        """List the files under `uri`/`name`, or raise `StudyError` if the store does not answer."""
        import boto3  # It is slow to import, and few studies need it.
        from botocore.config import Config

        check_uri(uri)
        parts = urlsplit(uri)
        options, self.uri, self._bucket = dict(parse_qsl(parts.query)), uri, parts.netloc
        self._prefix = f"{unquote(parts.path).rstrip('/')}/{name}/".lstrip("/")
        self._endpoint = options.get("endpoint_override", "")  # of a store other than AWS's
        if self._endpoint and "://" not in self._endpoint:
            self._endpoint = f"{options.get('scheme', 'https')}://{self._endpoint}"
        config = Config(
            connect_timeout=10,
            retries={"mode": "standard"},
            max_pool_connections=REQUESTS_AT_ONCE,
            request_checksum_calculation="when_required",  # Many other stores know none.
        )
        with self.explaining_errors():
            self._client = boto3.Session().client(
                "s3", options.get("region"), endpoint_url=self._endpoint or None, config=config
            )
            lister = self._client.get_paginator("list_objects_v2")
            self._tags: dict[str, str] = {
                found["Key"].removeprefix(self._prefix): found.get("ETag", "").strip('"')
                for page in lister.paginate(Bucket=self._bucket, Prefix=self._prefix)
                for found in page.get("Contents", [])
            }

    @property
    def names(self) -> set[str]:
        """The files that the folder had when it was listed."""
        return set(self._tags)

    def holds(self, name: str, content: bytes) -> bool:
        """Return whether we have sent that content, or the listing shows it. KMS hides it there."""
        whole = hashlib.md5(content, usedforsecurity=False)
        as_one_part = hashlib.md5(whole.digest(), usedforsecurity=False)
        return self._tags.get(name) in (whole.hexdigest(), f"{as_one_part.hexdigest()}-1")

    @contextmanager
    def explaining_errors(self, what: str = "") -> Iterator[None]:
        try:
            yield
        except ERRORS as error:
            advice = proxies.advice(self._endpoint)
            raise StudyError(
                f"--storage {self.uri}: {what}{one_line(error)}; check it, and the AWS credentials"
                + (f".{advice}" if advice else "")
            ) from None

    def download(self, name: str) -> bytes:
        found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)
        return bytes(found["Body"].read())

    def upload(self, name: str, content: bytes) -> None:
        self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=content)
        self._tags[name] = hashlib.md5(content, usedforsecurity=False).hexdigest()
