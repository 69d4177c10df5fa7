"""Follows a Dockerfile's instructions, on top of this machine's own files in place of its base.

Only `apt-get` steps are left out. An instruction that is not known here is an error.
"""

import json
import os
import re
import shlex
import shutil
import signal
import sys
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

from tests.deploy.harness.container import Container
from tests.deploy.harness.tools import output

_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
_FOR_PIP = re.compile(r"PIP_.*|.*_proxy|SSL_CERT_.*|REQUESTS_CA_BUNDLE", re.IGNORECASE)


@dataclass(frozen=True)
class Image:
    layers: tuple = ()
    environment: dict = field(default_factory=lambda: {"PATH": _PATH})
    user: str = "0:0"
    workdir: str = "/"
    entrypoint: tuple = ()
    command: tuple = ()
    stop_signal: int = signal.SIGTERM


def stages(dockerfile):
    """Each stage's parent and instructions, by name."""
    lines = [line for line in dockerfile.read_text().splitlines() if not line.startswith("#")]
    found = {}
    for line in filter(None, "\n".join(lines).replace("\\\n", " ").splitlines()):
        word, rest = line.split(maxsplit=1)
        if word == "FROM":
            parent, _, name = rest.split()
            instructions = []
            found[name] = parent, instructions
        else:
            instructions.append((word, rest))
    return found


def _copy_context(context, target):
    """Knows the form of our .dockerignore: nothing, but for a list, less names at any depth."""
    first, *rules = (context / ".dockerignore").read_text().split()
    assert first == "*"
    assert all(rule.startswith(("!", "**/")) for rule in rules)
    ignored = shutil.ignore_patterns(*(rule[3:] for rule in rules if rule.startswith("**/")))
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (context / name).is_dir():
            shutil.copytree(context / name, target / name, ignore=ignored)
        else:
            shutil.copy(context / name, target / name)


class Builder:
    def __init__(self, machine, context, dockerfile, **arguments):
        self._machine, self._context, self._arguments = machine, Path(context), arguments
        self._stages = stages(self._context / dockerfile)
        self._built = {}

    def build(self, target):
        if target not in self._built:
            parent, instructions = self._stages[target]
            image = self.build(parent) if parent in self._stages else self._base()
            arguments = {}
            for word, rest in instructions:
                if word == "ARG":
                    name, _, default = rest.partition("=")
                    arguments[name] = self._arguments.get(name, default)
                else:
                    image = self._follow(image, word, rest, arguments)
            self._built[target] = image
        return self._built[target]

    def _base(self):
        layer = self._machine.new_folder()
        python = self._machine.outside(layer / "usr/local/bin/python")
        python.parent.mkdir(parents=True)
        # Through a link, a virtual environment would look for the standard library in /usr.
        python.write_text(f'#!/bin/sh\nexec "{Path(sys.executable).resolve()}" "$@"\n')
        python.chmod(0o755)
        return Image((layer,))

    def _follow(self, image, word, rest, arguments):
        match word:
            case "RUN" if rest.startswith("apt-get "):
                return image
            case "RUN":
                return self._run(image, re.sub(r"^--mount=type=cache\S+", "", rest), arguments)
            case "COPY":
                return self._copy(image, *rest.split())
            case "ENV":
                text = Template(rest).substitute(image.environment | arguments)
                pairs = dict(pair.split("=", 1) for pair in shlex.split(text))
                return replace(image, environment=image.environment | pairs)
            case "WORKDIR":
                return replace(self._run(image, f"mkdir -p {rest}"), workdir=rest)
            case "USER":
                return replace(image, user=rest)
            case "ENTRYPOINT":
                return replace(image, entrypoint=tuple(json.loads(rest)))
            case "CMD":
                return replace(image, command=tuple(json.loads(rest)))
            case "STOPSIGNAL":
                return replace(image, stop_signal=signal.Signals[rest])
            case "EXPOSE":
                return image
        raise NotImplementedError(word)

    def _run(self, image, script, arguments=None):
        variables = {k: v for k, v in os.environ.items() if _FOR_PIP.fullmatch(k)}
        with closing(Container(self._machine, image, "build", networks=None)) as container:
            container.run("sh", "-c", script, environment=variables | (arguments or {}))
        return replace(image, layers=(*image.layers, container.layer))

    def _copy(self, image, *words):
        *flags, source, destination = words
        layer = self._machine.new_folder()
        target = self._machine.outside(f"{layer}{Path(image.workdir, destination)}")
        target.parent.mkdir(parents=True, exist_ok=True)
        if flags:
            stage = self.build(flags[0].removeprefix("--from="))
            origin = self._machine.outside(f"{stage.layers[-1]}{source}")
            output("cp", "--archive", "--link", origin, target)
        elif source == ".":
            target.mkdir()
            _copy_context(self._context, target)
        else:
            shutil.copy(self._context / source, target)
        return replace(image, layers=(*image.layers, layer))
