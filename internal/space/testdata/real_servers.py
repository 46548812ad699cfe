"""Calls the two reference MCP servers. The argument is the directory that one of them serves."""

import sys
from concurrent.futures import ThreadPoolExecutor

from capabilities import CapabilityError, everything, files

path = sys.argv[1] + "/python.txt"
print(everything.get_sum(a=2, b=3))
print(sorted(everything.get_structured_content(location="Chicago")))
files.write_file(path=path, content="é" * 200_000)
print(len(files.read_text_file(path=path)["content"]))
with ThreadPoolExecutor(40) as pool:
    echoes = list(pool.map(lambda n: everything.echo(message=str(n)), range(100)))
print(echoes == [f"Echo: {n}" for n in range(100)])
for capability, tool, arguments in (
    (everything, "get-sum", {"a": "two", "b": 3}),
    (files, "read_text_file", {"path": path + ".missing"}),
):
    try:
        capability.call(tool, arguments)
    except CapabilityError as error:
        print(error.code, "a: " in str(error) or "ENOENT" in str(error))
