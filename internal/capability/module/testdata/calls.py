"""Calls the generated modules. The server echoes each call, but for the tools that it plays."""

import sys

from capabilities import CapabilityError, class_, crm, empty, my_crm, odd
from capabilities import json as json_

assert not {"typing", "json", "socket", "re"} & set(sys.modules), "the import is heavy"

import json
import os
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def fails(code: str, text: str, call: Callable[[], object]) -> CapabilityError:
    try:
        call()
    except CapabilityError as error:
        assert error.code == code and text in error.message, repr(error)
        assert str(error) == error.message
        return error
    raise AssertionError(f"no {code}")


sent = {"capability": "crm", "tool": "find-lead", "arguments": {"email": "é\n\u2028"}}
assert crm.find_lead(email="é\n\u2028") == sent
assert crm.call("find-lead", {"email": "é\n\u2028"}) == sent
assert crm.call("find-lead", email="é\n\u2028") == sent
assert crm.find_lead({"email": "é\n\u2028"}) == sent
assert crm.find_lead(email="", limit=None)["arguments"] == {"email": "", "limit": None}
renamed = crm.send_mail(from_=1, content_type=2)["arguments"]
assert renamed == {"from": 1, "content-type": 2}
assert crm.call("unlisted", tool=1)["arguments"] == {"tool": 1}
assert crm.call("unlisted")["tool"] == "unlisted"
assert "Their address." in crm.find_lead.__doc__
assert dir(crm) == ["call", "find_lead", "list", "ping", "send_mail"]
assert crm.FindLeadResult(id=1) == {"id": 1}
assert pickle.loads(pickle.dumps(crm.ping)) is crm.ping
for module, name in [(class_, "class"), (json_, "json"), (my_crm, "my-crm")]:
    assert module.ping()["capability"] == name

with open("odd.json", encoding="utf-8") as file:
    expected = json.load(file)
tools = [getattr(odd, name)()["tool"] for name in dir(odd) if name != "call"]
assert sorted(tools) == sorted(expected["tools"]), tools
# Through source, since Python normalizes identifiers there.
for name in dir(odd):
    assert eval(f"odd.{name}") is getattr(odd, name)
passed = ", ".join(f"{name}={i}" for i, name in enumerate(expected["parameters"]))
arguments = eval(f"odd.every_argument({passed})")["arguments"]
assert arguments == {name: i for i, name in enumerate(expected["arguments"])}, arguments

error = fails("NOT_FOUND", "no such lead", lambda: crm.call("fail"))
assert pickle.loads(pickle.dumps(error)).code == "NOT_FOUND"
fails("UNAVAILABLE", "closed", lambda: crm.call("hang-up"))
fails("VALIDATION_ERROR", "limit", lambda: crm.find_lead(email="", limit=float("nan")))
fails("VALIDATION_ERROR", "email", lambda: crm.find_lead(email=object()))
fails("VALIDATION_ERROR", "by name", lambda: crm.find_lead("a@example.com"))
fails("VALIDATION_ERROR", "'limt'; it takes email", lambda: crm.find_lead(limt=1))
fails("VALIDATION_ERROR", "'to'; it takes from_", lambda: crm.send_mail({"to": 2}))
assert odd.open(more=1)["arguments"] == {"more": 1}
assert crm.call("find-lead", more=1)["arguments"] == {"more": 1}
fails("NOT_FOUND", "no such lead", empty.fail)
assert not hasattr(empty, "_repr_html_") and not hasattr(crm, "fail")
assert crm.call("nothing") is None
assert crm.list(ids="é" * 500_000)["arguments"]["ids"] == "é" * 500_000

with ThreadPoolExecutor(8) as pool:
    met = pool.map(lambda n: crm.call("meet", n=n)["arguments"]["n"], range(400))
    assert list(met) == list(range(400))

del os.environ["AGENT_SPACES_CAPABILITY_SOCKET"]
fails("UNAVAILABLE", "is not set", crm.ping)
print("done")
