"""Has the host of $TOKEN echo it and $PLANTED. Keeps that in a file and in memory until its input ends."""

import base64
import os
import sys
from urllib.request import Request, urlopen

token, kept = os.environ["TOKEN"], b""
basic = base64.b64encode(f"x:{token}".encode()).decode()
for authorization in (f"Basic {basic}", f"Bearer {token}"):
    headers = {"Authorization": authorization, "X-Planted": os.environ["PLANTED"]}
    kept += urlopen(Request(os.environ["ONE"] + "/echo", None, headers)).read()
with open("kept", "wb") as file:
    file.write(kept)
print(kept, "ready", flush=True)
sys.stdin.read()
