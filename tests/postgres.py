"""A real PostgreSQL server and a real PgBouncer of our own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psutil
import psycopg

from support import free_port, wait_until


def find_programs():
    on_path = [Path(each).resolve() for each in [shutil.which("pg_ctl")] if each]
    found = [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)]
    return found[0].parent if found else None


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def run_sql(location, statement):
    with psycopg.connect(location, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def backends(location):
    """Return the processes that serve this database's clients."""
    server, _, name = location.rpartition("/")
    clients = f"datname = '{name}' AND backend_type = 'client backend'"
    found = run_sql(f"{server}/postgres", f"SELECT pid FROM pg_stat_activity WHERE {clients}")
    return [psutil.Process(pid) for (pid,) in found]


@contextmanager
def frozen(processes):
    for each in processes:
        each.suspend()
    try:
        yield
    finally:
        for each in processes:
            each.resume()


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

    def processes(self):
        first_line = (self._folder / "data/postmaster.pid").read_text().split()[0]
        parent = psutil.Process(int(first_line))
        return [parent, *parent.children()]

    def make_standby(self):
        """Copy the server as it is now. The copy gets nothing that is written later."""
        source = "-h", "127.0.0.1", "-p", str(self._port), "-U", "clearsum"
        self._run("pg_basebackup", *source, "--checkpoint=fast", "--no-sync", data="standby")

    def fail_over(self):
        self.stop()
        shutil.rmtree(self._folder / "data")
        (self._folder / "standby").rename(self._folder / "data")
        self.start()

    @contextmanager
    def pgbouncer(self, location):
        """Yield the location as reached through PgBouncer, in transaction mode.

        Each transaction gets the next of a few connections, which is wiped afterwards.
        """
        port, settings = free_port(), self._folder / "pgbouncer.ini"
        settings.write_text(f"""[databases]
* = host=127.0.0.1 port={self._port} user=clearsum
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
server_reset_query_always = 1
server_login_retry = 1
""")
        process = subprocess.Popen([find_pgbouncer(), "--quiet", settings], user=self._user)

        def is_listening():
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", port)) == 0

        try:
            assert wait_until(is_listening)
            yield location.replace(f":{self._port}/", f":{port}/")
        finally:
            process.kill()
            process.wait()

    def _run(self, program, *arguments, data="data"):
        command = [self._programs / program, "-D", self._folder / data, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)
