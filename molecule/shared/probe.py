"""python probe.py TARGET...: asks each five times a second, and prints what they said.

A target is a URL, or the address of an API server.
"""

import http.client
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


def complaint(target):
    """Nothing from a server that is ready; otherwise the checks that fail, or the error."""
    url = target if "://" in target else f"https://{target}:6443/readyz"
    try:
        with DIRECT.open(url, timeout=5):
            return ""
    except urllib.error.HTTPError as error:
        return " ".join(re.findall(r"\[-\](\S+)", error.read().decode())) or str(error)
    except (OSError, http.client.HTTPException) as error:
        return repr(error)


rounds = {}
with ThreadPoolExecutor(80) as pool:
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        rounds[time.time()] = [pool.submit(complaint, target) for target in sys.argv[1:]]
print(json.dumps({when: [answer.result() for answer in asked] for when, asked in rounds.items()}))
