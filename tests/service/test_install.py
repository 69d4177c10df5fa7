import json
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_an_installed_wheel_tunes_the_demo_outside_the_checkout(env, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    wheel = next(tmp_path.glob("*.whl"))
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel)
    # Borrow the dependencies. A folder named in a .pth file does not bring the editable install.
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    assert str(packages) in run(python, "-c", "import codes_core; print(codes_core.__file__)")
    tune = ("tune", "demo", "--arch=lp", "--trials=1", "--epochs=1", "--workers=1", "--json")
    assert json.loads(run(python.with_name("codes"), *tune))["state"] == "completed"
