"""What an engine takes from a working tree when it builds an image."""

import shutil

from tests.deploy.harness.tools import ROOT, output

SOURCES = {"pyproject.toml", "codes_core/files.py", "services/codes_services/errors.py"}
PRIVATE_OR_LARGE = {
    ".env",
    ".git/config",
    ".venv/bin/python",
    ".deploy-engine/wheels/torch.whl",
    "database.sql",
    "docker/.env",
    "services/.venv/bin/python",
    "services/demo.safetensors",
    "codes_core/__pycache__/files.pyc",
}


def test_secrets_and_environments_stay_out_of_the_images(engine, tmp_path):
    tree, copied = tmp_path / "tree", tmp_path / "copied"
    for name in SOURCES | PRIVATE_OR_LARGE:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).touch()
    shutil.copy(ROOT / ".dockerignore", tree)
    (tree / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    output(engine, "build", f"--output=type=local,dest={copied}", tree)
    assert {
        str(path.relative_to(copied)) for path in copied.rglob("*") if path.is_file()
    } == SOURCES
