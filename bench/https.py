"""Makes requests over one HTTPS connection, and prints the size of all the replies."""

import http.client
import os
import ssl
import sys

host, path, count = sys.argv[1:]
context = ssl.create_default_context()
context.load_verify_locations(cadata=os.environ["SERVER_CERTIFICATE"])
connection = http.client.HTTPSConnection(host, context=context)
buffer, total = bytearray(1 << 20), 0
for _ in range(int(count)):
    connection.request("GET", path, headers={"Authorization": os.environ["TOKEN"]})
    response = connection.getresponse()
    if response.status != http.HTTPStatus.OK:
        sys.exit(response.read().decode())
    while size := response.readinto(buffer):
        total += size
print(total)
