"""Exports as downloads. Each is made in a process of its own, since it builds and runs code."""

from __future__ import annotations

import hashlib
import io
import multiprocessing
import threading
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import codes_core
from codes_core.export.spec import ExportSpec
from codes_core.files import write_file
from codes_services.errors import TooMany

_KEPT = 4  # of each model
_one_at_a_time, _room = threading.Lock(), threading.Semaphore(8)


@cache
def _code_digest() -> str:
    """Identify the code that writes exports, so that none from before an upgrade is served."""
    files = sorted(Path(codes_core.__file__).parent.rglob("*"))
    sources = (path.read_bytes() for path in files if path.suffix in (".py", ".jinja"))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def archive(model: Path, spec: ExportSpec) -> bytes:
    """A ZIP file, which is kept beside the model."""
    key = hashlib.sha256(f"{_code_digest()} {spec.model_dump_json()}".encode()).hexdigest()
    path = model.with_suffix(f".{key[:16]}.zip")
    if not _room.acquire(blocking=False):
        raise TooMany("too many exports are waiting; try again in a minute")
    try:
        with _one_at_a_time:
            if not path.exists():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    write_file(path, pool.submit(_make, model, spec).result())
            content, kept = path.read_bytes(), model.parent.glob(f"{model.stem}.*.zip")
            for old in sorted(kept, key=lambda file: file.stat().st_mtime)[:-_KEPT]:
                old.unlink()
            return content
    finally:
        _room.release()


def _make(model: Path, spec: ExportSpec) -> bytes:
    from codes_core.export.writing import export
    from codes_core.training.process import prepare_process

    prepare_process(threads=1)
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, data in export(codes_core.load(model), spec)[0].items():
            zipped.writestr(name, data)
    return content.getvalue()
