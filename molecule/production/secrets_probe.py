"""python secrets_probe.py KUBECONFIG ADDRESS...: writes through each ready API server in turn, and reads
that Secret through all that are ready, until its input ends.
"""

import base64
import http.client
import itertools
import json
import select
import ssl
import sys
import tempfile
from pathlib import Path

import yaml

SECRETS = "/api/v1/namespaces/default/secrets"
user, servers = yaml.safe_load(Path(sys.argv[1]).read_text())["users"][0]["user"], sys.argv[2:]
context = ssl._create_unverified_context()
with tempfile.NamedTemporaryFile() as pair:
    pair.write(
        b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
    )
    pair.flush()
    context.load_cert_chain(pair.name)


def ask(server, method, path, body=None):
    connection = http.client.HTTPSConnection(server, 6443, timeout=10, context=context)
    try:
        connection.request(method, path, body and json.dumps(body))
        answer = connection.getresponse()
        return answer.status, answer.read().decode()
    except (OSError, http.client.HTTPException) as error:
        return 0, repr(error)
    finally:
        connection.close()


def is_ready(server):
    return ask(server, "GET", "/readyz")[0] == 200


writes, reads, failed = 0, dict.fromkeys(servers, 0), []
for number in itertools.count():
    if select.select([sys.stdin], [], [], 0.4)[0]:
        break
    ready = list(filter(is_ready, servers))
    if not ready:
        failed.append("No API server is ready.")
        continue
    name, value = f"probe-{number % 20}", base64.b64encode(str(number).encode()).decode()
    secret, writer = (
        {"metadata": {"name": name}, "data": {"value": value}},
        ready[number % len(ready)],
    )
    status, text = ask(writer, "PUT", f"{SECRETS}/{name}", secret)
    if status == 404:
        status, text = ask(writer, "POST", SECRETS, secret)
    written = status in (200, 201)
    writes += written
    for server in ready if written else ():
        status, text = ask(server, "GET", f"{SECRETS}/{name}")
        if status == 200 and json.loads(text)["data"]["value"] == value:
            reads[server] += 1
        # One that has begun to shut down since it was asked is not a ready one.
        elif status not in (0, 429, 503) or is_ready(server):
            failed.append(f"{server} on what {writer} wrote: {status} {text[:300]}")
print(
    json.dumps(
        {"writes": writes, "reads": sum(reads.values()), "reads_by_server": reads, "failed": failed}
    )
)
