"""Check the keys, the models and the log before the port opens.

A worker that cannot start leaves the port open and silent. `clearsum serve` runs this module as a
process of its own, beside its slow import of BentoML, and so never loads a model or a GPU itself.
"""

import os
import sys
from pathlib import Path

from clearsum.errors import ClearsumError

from .audit.live_log import check_log
from .keys import shared_keys
from .settings import Settings
from .start_up import SERVER_FOLDER
from .worker import open_catalogue


def check_everything() -> None:
    """This takes what `start_up.prepare` left in the environment."""
    settings, folder = Settings.from_environment(), Path(os.environ[SERVER_FOLDER])
    if settings.keys is not None:
        shared_keys(settings.keys, folder)
    open_catalogue(settings, folder).check()
    if settings.keeps_log:
        check_log(settings.audit)


if __name__ == "__main__":
    try:
        check_everything()
    except ClearsumError as error:
        sys.stdout.buffer.write(str(error).encode(errors="backslashreplace"))
        sys.exit(1)
