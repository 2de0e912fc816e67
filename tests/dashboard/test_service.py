import re
import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.support.pages import address_of
from trustveil.dashboard.service import loopback_origin
from trustveil.network.config import CONFIG_FILE, write_config


@pytest.mark.parametrize(
    ("host", "origin"), [("0.0.0.0", "http://127.0.0.1:80"), ("::", "http://[::1]:80")]
)
def test_a_wildcard_address_is_printed_as_the_loopback_of_its_family(host, origin):
    assert loopback_origin(host, "80") == origin


def test_web_may_be_a_name_and_a_taken_port_is_explained(start_cluster):
    cluster = start_cluster(peers=0, groups=0, dashboard=True)
    config = cluster.folder("dashboard") / CONFIG_FILE
    cluster.down()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        write_config(config, web=f"127.0.0.1:{taken.getsockname()[1]}")
        assert re.search("in use.*change `web`", cluster.cli("up", ok=False).stderr)
    write_config(config, web="localhost:0")
    page = urlsplit(address_of(cluster.up()))
    with closing(HTTPConnection(page.hostname, page.port)) as connection:
        connection.request("GET", f"/?{page.query}")
        assert connection.getresponse().status == 200
