"""A real PostgreSQL server of our own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg

from support import free_port


def find_programs():
    on_path = [Path(each).resolve() for each in [shutil.which("pg_ctl")] if each]
    found = [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)]
    return found[0].parent if found else None


class Postgres:
    def __init__(self):
        self._programs, self._port, self._numbers = find_programs(), free_port(), count()
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="clearsum-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--auth=trust", "--username=clearsum", "--no-sync")
        self.start()

    def start(self):
        # Tests kill processes and never the machine, so the system's cache is durable enough.
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", self._folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        name, server = (
            f"log{next(self._numbers)}",
            f"postgresql://clearsum:unused@127.0.0.1:{self._port}",
        )
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)
