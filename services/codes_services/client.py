"""A client of the REST API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from codes_core.errors import InputError
from codes_core.files import file_digest, replacing
from codes_services.errors import ServiceError
from codes_services.kinds import kind_of

Json = dict[str, Any]


class Client:
    def __init__(self, url: str, token: str | None = None, socket: Path | None = None) -> None:
        self.url = url if "://" in url else f"http://{url}"
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(600, connect=10),
            transport=httpx.HTTPTransport(uds=str(socket), verify=False) if socket else None,
        )

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise _error(response)
                yield response
        except httpx.TransportError as error:
            raise ServiceError(f"cannot reach the service at {self.url}: {error}") from None

    def request(self, method: str, path: str, **options: Any) -> Any:
        with self._stream(method, path, **options) as response:
            return json.loads(response.read() or "null")

    def download(self, path: str, target: Path) -> None:
        with (
            self._stream("GET", path) as response,
            replacing(target) as scratch,
            scratch.open("wb") as file,
        ):
            file.writelines(response.iter_bytes())

    def datasets(self) -> list[Json]:
        return self.request("GET", "/v1/datasets")

    def dataset(self, name: str) -> Json:
        return self.request("GET", f"/v1/datasets/{quote(name, safe='')}")

    def upload(self, path: Path) -> str:
        """Register a file under a name of its own content, so that it replaces no other."""
        stem = re.sub(r"[^A-Za-z0-9_.]+", "-", path.stem).strip("-_.")[:80] or "dataset"
        name = f"{stem}-{file_digest(path)[:8]}"
        if name not in [dataset["name"] for dataset in self.datasets()]:
            try:
                with path.open("rb") as file:
                    self.request("PUT", f"/v1/datasets/{name}", content=file)
            except InputError as error:
                raise InputError(str(error).replace(name, str(path), 1)) from None
        return name

    def launch(self, spec: Json, kind: str = "tuning") -> Json:
        # YAML has dates and infinities. They go as they are, for the service to refuse by name.
        body = json.dumps(spec, default=str, skipkeys=True)
        headers = {"Content-Type": "application/json"}
        return self.request("POST", f"/v1/{kind}s", content=body, headers=headers)

    def tunings(self) -> list[Json]:
        return self.request("GET", "/v1/tunings")

    def runs(self, kind: str) -> list[Json]:
        """Of one of `KINDS`, the newest first."""
        return self.request("GET", f"/v1/{kind}s")

    def run(self, run_id: str) -> Json:
        return self.request("GET", _path(run_id))

    def pareto(self, tuning_id: str, bounds: Json | None = None) -> Json:
        return self.request("GET", f"{_path(tuning_id)}/pareto", params=bounds)

    def trials(self, study_id: int) -> list[Json]:
        trials, path = [], f"/v1/studies/{study_id}/trials"
        while path is not None:
            page = self.request("GET", path)
            trials += page["items"]
            path = page["next"]
        return trials

    def control(self, run_id: str, action: str) -> Json:
        """Pause, cancel or resume."""
        return self.request("POST", f"{_path(run_id)}/{action}")

    def extend(self, tuning_id: str, more: Json) -> Json:
        return self.request("POST", f"{_path(tuning_id)}/extend", json=more)

    def delete(self, run_id: str) -> None:
        self.request("DELETE", _path(run_id))

    def pull(self, tuning_id: str, target: Path, bounds: Json | None = None) -> None:
        self.download(f"{_path(tuning_id)}/model?{urlencode(bounds or {})}", target)

    def watch(self, run_id: str) -> Iterator[Json]:
        """A run whenever it changes, until it stops running."""
        with self._stream("GET", f"{_path(run_id)}/events") as response:
            for line in response.iter_lines():
                if line.startswith("data:"):
                    yield json.loads(line.removeprefix("data:"))


def _path(run_id: str) -> str:
    return f"/v1/{kind_of(run_id)}s/{quote(run_id, safe='')}"


def _error(response: httpx.Response) -> Exception:
    try:
        detail = response.json()["detail"]
    except (ValueError, KeyError, TypeError):
        detail = f"the service answered {response.status_code} {response.reason_phrase}"
    if response.status_code == 401:
        detail += "; set CODES_TOKEN"
    return InputError(detail) if response.is_client_error else ServiceError(detail)
