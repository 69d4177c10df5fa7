"""Put a random secret into each of the given files that does not exist yet."""

import secrets
import sys
from pathlib import Path

from codes_core.files import replacing


def main(paths: list[Path]) -> None:
    for path in paths:
        if not path.exists():
            with replacing(path) as scratch:
                scratch.write_text(secrets.token_hex(32))
                # PostgreSQL runs as another user. Who may read is decided by who has the volume.
                scratch.chmod(0o444)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
