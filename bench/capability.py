"""Prints the nanoseconds that each of some calls of a capability takes."""

import sys
import time

from capabilities import everything

times: list[int] = []
for _ in range(int(sys.argv[1])):
    began = time.perf_counter_ns()
    answer = everything.echo(message="hi")
    times.append(time.perf_counter_ns() - began)
    assert answer == "Echo: hi", answer
print(times)
