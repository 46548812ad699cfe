"""Prints the results of the run on stdin, and saves its plot under the given name."""

import base64
import json
import sys
from pathlib import Path


def main(plot: Path) -> None:
    for event in json.load(sys.stdin)["events"]:
        if not event["success"]:
            sys.exit(event.get("error") or event["exception"]["traceback"])
        for result in event["results"]:
            if "image/png" in result:
                plot.write_bytes(base64.b64decode(result["image/png"]))
                print(f"Saved {plot} (kernel: {event['kernel']})")
            else:
                print(result["text/plain"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
