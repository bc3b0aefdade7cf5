"""python probe.py ADDRESS...: asks each API server five times a second, and prints what they said."""

import json
import re
import select
import ssl
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

ANYONE = ssl._create_unverified_context()
DIRECT = urllib.request.build_opener(
    urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ANYONE)
)


def complaint(address):
    """Nothing from a server that is ready; otherwise the checks that fail, or the error."""
    try:
        with DIRECT.open(f"https://{address}:6443/readyz", timeout=5):
            return ""
    except urllib.error.HTTPError as error:
        return " ".join(re.findall(r"\[-\](\S+)", error.read().decode())) or str(error)
    except OSError as error:
        return repr(error)


rounds = {}
with ThreadPoolExecutor(80) as pool:
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        rounds[time.time()] = [pool.submit(complaint, address) for address in sys.argv[1:]]
print(json.dumps({when: [answer.result() for answer in asked] for when, asked in rounds.items()}))
