"""python probe.py ADDRESS...: asks each API server five times a second, and prints which were ready."""

import json
import select
import ssl
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

ANYONE = ssl._create_unverified_context()
DIRECT = urllib.request.build_opener(
    urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ANYONE)
)


def ready(address):
    try:
        with DIRECT.open(f"https://{address}:6443/readyz", timeout=5):
            return True
    except OSError:
        return False


rounds = []
with ThreadPoolExecutor(80) as pool:
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        rounds.append([pool.submit(ready, address) for address in sys.argv[1:]])
print(json.dumps([[answer.result() for answer in answers] for answers in rounds]))
