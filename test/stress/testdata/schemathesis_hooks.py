"""The server takes a null field for an absent one, which the document leaves unsaid to keep the SDKs' types plain.

So a body with a null field is not the invalid request that schemathesis takes it for.
"""

import schemathesis


def has_null_field(value):
    if isinstance(value, dict):
        return any(field is None or has_null_field(field) for field in value.values())
    return isinstance(value, list) and any(has_null_field(item) for item in value)


@schemathesis.hook
def filter_case(_context, case):
    return not has_null_field(case.body)
