import os

import pytest

from tests.support import needs


@pytest.fixture(scope="session")
def engine():
    """Return the name of the engine's command, which is `docker` or `podman`."""
    return os.environ.get("DEPLOY_ENGINE") or needs.lacking("an engine: run `make test-deploy`")
