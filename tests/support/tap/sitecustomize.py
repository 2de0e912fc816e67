"""With this folder on PYTHONPATH, a service logs every message that it takes or gives."""

import json
import os
import uuid
from functools import partial, wraps
from pathlib import Path
from types import SimpleNamespace

from trustveil.runtime.server import Server


def _tapped(host, method, handle):
    label = f"{method.containing_service.name}/{method.name}"

    @wraps(handle)
    def tapped(request, call):
        about = [uuid.uuid4().hex, label, host, call.caller.name, call.caller.role]

        def note(is_request, message):
            content = message.SerializeToString(deterministic=True).hex()
            line = json.dumps([*about, is_request, message.DESCRIPTOR.name, content]) + "\n"
            with Path(os.environ["TRUSTVEIL_TAP"], host).open("ab", buffering=0) as log:
                log.write(line.encode())
            return message

        taken, given = partial(note, True), partial(note, False)
        answer = handle(map(taken, request) if method.client_streaming else taken(request), call)
        return map(given, answer) if method.server_streaming else given(answer)

    return tapped


def _add(server, service, servicer, *rest, add=Server.add, **options):
    handlers = {m.name: _tapped(server.name, m, getattr(servicer, m.name)) for m in service.methods}
    add(server, service, SimpleNamespace(**handlers), *rest, **options)


Server.add = _add
