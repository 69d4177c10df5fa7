"""The docs' commands and examples, with small budgets."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from codes_services.cli.main import app
from tests.support import datasets
from tests.support.processes import CODES, Service, codes

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SMALL = {
    r"(--budget |budget=\"|budget: )\d+m": r"\g<1>8s",
    r"(trajectories:?) \d+": r"\1 200",
    r"trial_time: \S+": "trial_time: 1s",
    r"--max-latency \S+": "--max-latency 1ms",
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def small(text):
    for pattern, replacement in SMALL.items():
        text = re.sub(pattern, replacement, text)
    return text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page, monkeypatch):
    monkeypatch.setattr("os.environ", {})  # some flags set variables
    for _, text in blocks(page, "sh"):
        for line in re.findall(r"^(?:\w+=\S+ )*codes (.*)", text, re.MULTILINE):
            command, words = typer.main.get_command(app), shlex.split(line, comments=True)
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            command.make_context("codes", words)
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_walk_throughs_run(tmp_path):
    shutil.copytree(ROOT / "examples/primordial", example := tmp_path / "examples/primordial")
    for path in example.glob("*.yaml"):
        path.write_text(small(path.read_text()))
    content = datasets.decay()
    ids = np.arange(len(content["train"]))
    index = pd.MultiIndex.from_product([ids, content["timesteps"]], names=["run", "time"])
    pd.DataFrame(content["train"].reshape(-1, 3), index, content["labels"]).to_csv(
        tmp_path / "runs.csv"
    )
    with closing(Service(tmp_path, workers=1, arguments=["--no-dashboard"])) as service:
        env = service.env | {"CODES_SERVER": service.url}
        env["PATH"] = f"{Path(CODES).parent}:{env['PATH']}"
        for name in ("tutorial", "generating", "simulation"):
            for language, text in blocks(ROOT / f"docs/{name}.md", "sh", "python"):
                command = [
                    *(["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]),
                    small(text),
                ]
                done = subprocess.run(
                    command, cwd=tmp_path, env=env, capture_output=True, text=True
                )
                assert done.returncode == 0, text + done.stderr


def test_the_architecture_of_your_own_trains_and_exports(env, decay_file, tmp_path):
    page = ROOT / "docs/extending.md"
    (tmp_path / "my_package.py").write_text("".join(text for _, text in blocks(page, "python")))
    (about := tmp_path / "mine-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
    entries = "".join(text for _, text in blocks(page, "toml"))
    (about / "entry_points.txt").write_text(
        entries.replace("project.entry-points.", "").replace('"', "")
    )
    env["PYTHONPATH"], model = str(tmp_path), tmp_path / "model"
    codes("train", decay_file, "--arch=residual", "--epochs=2", "--out", model, env=env)
    assert "Against Python" in codes("export", model, "--out", tmp_path / "c", env=env).stdout
