"""Starts a warm parent. In each child, a program's exception reaches Python from here as it would from that program."""

import spaces_parent
import spaces_run

request = spaces_parent.main()
try:
    spaces_run.run(request)
except BaseException as error:
    spaces_run.fail(error)
    raise
