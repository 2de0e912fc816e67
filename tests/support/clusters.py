"""Real clusters for tests, driven as a user would drive them."""

import csv
import io
import os
import signal
import subprocess
import sys
import time
import urllib.request
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import trustveil
from trustveil.cluster import supervisor
from trustveil.cluster.create import Plan, create_cluster
from trustveil.network.member_folder import MemberFolder
from trustveil.network.process_files import ProcessFiles
from trustveil.storage.folder_lock import lock_holder


def cli(*arguments, ok=True, **options):
    """Run the command in a process of its own, and check that it ends as expected."""
    command = [sys.executable, "-m", "trustveil", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert (result.returncode == 0) == ok, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def web_page(address):
    """Fetched directly, whatever proxy the environment names."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(address, timeout=30) as page:
        return page.read().decode()


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def eventually(condition, seconds=20):
    """Wait for `condition` to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


@dataclass
class Cluster:
    root: Path
    ratings: object = None

    @classmethod
    def create(cls, root, ratings=None, items=None, scale=None, **plan):
        create_cluster(root, Plan(**plan), ratings, items, scale)
        return cls(root, ratings)

    @cached_property
    def client(self):
        return trustveil.connect(self.root)

    def cli(self, *arguments, **options):
        return cli("-C", self.root, *arguments, **options)

    def folder(self, name):
        return self.root / "services" / name

    def pid(self, name):
        return lock_holder(MemberFolder(self.root).process_folder(name))

    def up(self, *names):
        """By default the members of the roster alone: most tests need no HTTP and no renewal."""
        members = MemberFolder(self.root).service_names()
        supervisor.up(self.root, names or members)
        if "client" in vars(self):
            for name in set(names or members) & set(self.client.session.services):
                eventually(lambda name=name: self.client.operations.is_healthy(name))
        return self

    def down(self, *names):
        supervisor.down(self.root, names)

    def crash(self, name):
        """Kill a service, which its supervisor then restarts."""
        pid = self.pid(name)
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: self.pid(name) != pid)

    def kill(self, name):
        """Kill a service, which stays down until `up`."""
        ProcessFiles(self.root, name).release()
        self.crash(name)

    def close(self):
        self.down()
        if "client" in vars(self):
            self.client.close()
