"""Ends with an exception that has a cause."""


def look_up(key: str) -> int:
    try:
        return {"a": 1}[key]
    except KeyError as error:
        raise ValueError("no such key") from error


look_up("b")
