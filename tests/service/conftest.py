from contextlib import ExitStack, closing

import httpx
import pytest

from codes_services.cli.http_server import listen, serving
from codes_services.controller.app import create_app
from codes_services.settings import Settings
from codes_services.store.database import Database
from tests.support import datasets
from tests.support.processes import environment


@pytest.fixture(params=["sqlite", "postgresql"])
def any_db(request, tmp_path):
    url = None if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    with closing(Database(Settings(home=tmp_path / "home", database_url=url))) as database:
        yield database


@pytest.fixture
def db(tmp_path):
    with closing(Database(Settings(home=tmp_path / "home", database_url=None))) as database:
        yield database


@pytest.fixture
def serve():
    """Serves an application on loopback until the test ends, and gives a client of it."""
    with ExitStack() as stack:

        def start(app):
            listener = listen("127.0.0.1", 0, "--port")
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            stack.enter_context(serving(app, listener))
            return stack.enter_context(httpx.Client(base_url=url, timeout=60))

        yield start


@pytest.fixture
def api(db, serve):
    """A controller with no coordinator behind it."""
    return serve(create_app(db))


@pytest.fixture
def env(tmp_path):
    return environment(tmp_path / "home")


@pytest.fixture
def decay_file(tmp_path):
    return datasets.write(tmp_path / "decay.h5", datasets.decay())
