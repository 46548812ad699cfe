"""Uses the built-in capability on a host that is allowed, and on one that is not."""

import sys

from capabilities import CapabilityError, http

allowed, blocked = sys.argv[1:]
response = http.request(
    url=f"http://{allowed}/?to=/end",
    method="post",
    headers={"X-Sent": "yes"},
    body="hi",
)
print(response["status"], response["body"], response["headers"]["x-seen"])
for url in f"http://{blocked}/", f"http://{allowed}/?to=http://{blocked}/", "no-scheme":
    try:
        print(http.get(url=url))
    except CapabilityError as error:
        print(error.code)
