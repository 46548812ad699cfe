"""Usage: ask_plainly.py SPACES HUMANEVAL

Measures the rate that `spaces eval` is compared with: each problem is put to Ollama's
model once, with none of the agents' code, and the first fenced block of the reply is graded.
"""

import json
import os
import re
import subprocess
import sys
import urllib.request

BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.DOTALL | re.MULTILINE)


def ask(prompt: str) -> str:
    question = f"Complete this Python function.\n\n```python\n{prompt.strip()}\n```"
    body = {
        "model": os.environ["LLM_MODEL"],
        "messages": [{"role": "user", "content": question}],
        "options": {
            "temperature": float(os.environ["LLM_TEMPERATURE"]),
            "num_predict": int(os.environ["LLM_REPLY_TOKENS"]),
        },
    }
    url, reply = f"http://{os.environ['OLLAMA_HOST']}/api/chat", ""
    with urllib.request.urlopen(url, json.dumps(body).encode()) as stream:
        for line in stream:
            reply += json.loads(line)["message"]["content"]
            if block := BLOCK.search(reply):
                return block[1]
    return reply


def passes(line: str) -> bool:
    problem = json.loads(line)
    parts = [problem["prompt"], ask(problem["prompt"]), problem["test"]]
    program = "\n".join([*parts, f"check({problem['entry_point']})", "print('passed')"])
    command = [sys.argv[1], "exec", "--timeout", "5s", "--", "python3", "-"]
    run = subprocess.run(
        command, input=program, capture_output=True, text=True, check=False
    )
    if run.returncode == 125:
        sys.exit(run.stderr)
    passed = run.returncode == 0 and run.stdout.endswith("passed\n")
    print(problem["task_id"], "passed" if passed else "failed", flush=True)
    return passed


with open(sys.argv[2]) as lines:
    verdicts = [passes(line) for line in lines]
print(f"Asked plainly: {sum(verdicts)} of {len(verdicts)}")
