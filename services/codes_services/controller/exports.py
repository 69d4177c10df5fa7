"""Exports as downloads. Each is made in a process of its own, since it builds and runs code."""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import signal
import tempfile
import threading
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import codes_core
from codes_core.export.spec import ExportSpec
from codes_core.files import replacing
from codes_services.errors import NotFound, TooMany
from codes_services.garbage import collect_garbage_rarely
from codes_services.store.artifacts import Artifacts

_KEPT = 4  # of each model
_one_at_a_time, _room = threading.Lock(), threading.Semaphore(8)


@cache
def _code_digest() -> str:
    """Identify the code that writes exports, so that none from before an upgrade is served."""
    files = sorted(Path(codes_core.__file__).parent.rglob("*"))
    sources = (path.read_bytes() for path in files if path.suffix in (".py", ".jinja"))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def archive(artifacts: Artifacts, model: Path, spec: ExportSpec) -> bytes:
    """Return a ZIP file, which is kept beside the model."""
    key = hashlib.sha256(f"{_code_digest()} {spec.model_dump_json()}".encode()).hexdigest()
    path = model.with_suffix(f".{key[:16]}.zip")
    if not _room.acquire(blocking=False):
        raise TooMany("too many exports are waiting; try again in a minute")
    try:
        with _one_at_a_time:
            if not path.exists():
                with artifacts.scratch() as folder:
                    _make_apart(model.read_bytes(), spec, folder).replace(path)
            content, kept = path.read_bytes(), model.parent.glob(f"{model.stem}.*.zip")
            for old in sorted(kept, key=lambda file: file.stat().st_mtime)[:-_KEPT]:
                old.unlink()
            return content
    except FileNotFoundError:
        if model.exists():
            raise
        raise NotFound("the tuning was deleted during the export", "id") from None
    finally:
        _room.release()


def _make_apart(model: bytes, spec: ExportSpec, folder: Path) -> Path:
    from codes_core.model_file import parse_model

    parse_model(model)  # a damaged file is refused without the seconds that a process takes
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _confine, (folder,)) as pool:
        return pool.submit(_make, model, spec, folder / "export.zip").result()


def _confine(folder: Path) -> None:
    """Keep temporary files in `folder`, and end with the server, compilers and checks included."""
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    os.setsid()
    collect_garbage_rarely()

    def end_with_server() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_with_server, daemon=True).start()


def _make(model: bytes, spec: ExportSpec, path: Path) -> Path:
    from codes_core.export.writing import export
    from codes_core.model_file import parse_model
    from codes_core.training.process import prepare_process

    prepare_process(threads=1)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, data in export(parse_model(model), spec)[0].items():
            zipped.writestr(name, data)
    return path
