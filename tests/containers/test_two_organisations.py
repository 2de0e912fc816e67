"""A library joins the Compose network from a container of its own, and both serve over HTTP."""

import json
import time
from contextlib import ExitStack

import pytest

from tests.containers.engine import HTTP_LOAD, execute, unique_name
from tests.support.clusters import eventually

pytestmark = pytest.mark.containers
MOST_REQUESTS = 5000
WRITE_LOANS = """
import random, sys
random.seed(sys.argv[1])
with open("loans.csv", "w") as file:
    print("user,item", file=file)
    for user in range(1500):
        for item in random.sample(range(1, 201), 12):
            print(f"{sys.argv[1]}-{user},film-{item:03}", file=file)
"""


def outcomes(load):
    return [json.loads(line) for line in load.logs().split(b"\n")[:-1]]


def test_both_keep_serving_while_one_imports_trains_and_restarts(engine, image, project):
    with ExitStack() as cleanup:

        def start(*command, **options):
            container = engine.containers.run(
                image, entrypoint=list(map(str, command)), detach=True, init=True, **options
            )
            cleanup.callback(container.remove, force=True, v=True)
            return container

        host = unique_name()
        library = start(
            "sleep",
            900,
            name=host,
            network=project.network.name,
            dns=["127.0.0.1"],
            volumes=["/data"],
        )

        def at_library(*arguments):
            return execute(library, "trustveil", "-C", "library", *arguments)[0]

        def import_loans(readers):
            execute(library, "python", "-c", WRITE_LOANS, readers)
            at_library("import", "--events", "loans.csv")

        joining = ["--name", "library", "--role", "peer", "--address", f"{host}:7000"]
        at_library("join", "request", "library", *joining, "--out", "request.json")
        project.write("/tmp/request.json", execute(library, "cat", "request.json")[0])
        admitting = ["--group", 1, "--trainer", "--out", "/tmp/invite.json"]
        project.cli("member", "add", "/tmp/request.json", *admitting)
        cleanup.callback(project.cli, "member", "revoke", "library")
        invite = execute(project.console, "cat", "/tmp/invite.json")[0]
        execute(library, "sh", "-c", 'printf %s "$0" >invite.json', invite)
        at_library("join", "accept", "invite.json")
        at_library("up")
        import_loans("reader")
        at_library("credential", "site", "--scope", "recommend", "--out", "site.json")
        shop = ["--scope", "recommend", "--url", "http://http:8000", "--out", "/data/shop.json"]
        project.cli("credential", "shop", *shop)
        cleanup.callback(execute, project.console, "rm", "/data/shop.json")

        asking = ["python", "-c", HTTP_LOAD]
        shop_load = project.tool(*asking, "/data/shop.json", MOST_REQUESTS, "user-1", "user-2")
        cleanup.callback(shop_load.remove, force=True)
        library_load = start(
            *[*asking, "site.json", MOST_REQUESTS, "reader-1", "reader-2"],
            network_mode=f"container:{library.id}",
            volumes_from=[library.id],
        )
        eventually(lambda: outcomes(shop_load) and outcomes(library_load), 60)

        import_loans("newcomer")
        at_library("train")
        assert json.loads(at_library("budget", "newcomer-1", "--json"))["trainings"] == 1
        stopping = time.time()
        at_library("down")
        at_library("up")
        started = time.time()
        eventually(lambda: outcomes(library_load)[-1]["began"] > started + 1)

        assert {(each["error"], each["items"]) for each in outcomes(shop_load)} == {("", 10)}
        outside = [
            o for o in outcomes(library_load) if o["ended"] < stopping or o["began"] > started
        ]
        assert {(each["error"], each["items"]) for each in outside} == {("", 10)}
