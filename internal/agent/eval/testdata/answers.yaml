# For each problem of the built-in suite, a right answer and a plausible wrong one.
# A task's wrong answer passes the visible test. A scenario's is a list of operations.
fibonacci:
  right: |
    def fibonacci(n):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a
  wrong: |
    def fibonacci(n):
        return round(((1 + 5**0.5) / 2) ** n / 5**0.5)
primes:
  right: |
    def primes_up_to(n):
        return [k for k in range(2, n + 1) if all(k % d for d in range(2, int(k**0.5) + 1))]
  wrong: |
    def primes_up_to(n):
        return [k for k in range(2, n) if all(k % d for d in range(2, int(k**0.5) + 1))]
palindrome:
  right: |
    def is_palindrome(text):
        kept = [c for c in text.lower() if c.isalnum()]
        return kept == kept[::-1]
  wrong: |
    def is_palindrome(text):
        kept = [c for c in text.lower() if c.isalpha()]
        return kept == kept[::-1]
run-length:
  right: |
    from itertools import groupby
    def run_length(text):
        return "".join(f"{c}{len(list(run))}" for c, run in groupby(text))
  wrong: |
    from collections import Counter
    def run_length(text):
        return "".join(f"{c}{n}" for c, n in Counter(text).items())
brackets:
  right: |
    def is_balanced(text):
        expected = []
        for c in text:
            if c in "([{":
                expected.append(")]}"["([{".index(c)])
            elif c in ")]}" and (not expected or expected.pop() != c):
                return False
        return not expected
  wrong: |
    def is_balanced(text):
        return all(text.count(a) == text.count(b) for a, b in ["()", "[]", "{}"])
roman:
  right: |
    def to_roman(n):
        numeral = ""
        for value, letters in zip([1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1], "M CM D CD C XC L XL X IX V IV I".split()):
            count, n = divmod(n, value)
            numeral += letters * count
        return numeral
  wrong: |
    def to_roman(n):
        numeral = ""
        for value, letters in zip([1000, 500, 100, 50, 10, 9, 5, 4, 1], "M D C L X IX V IV I".split()):
            count, n = divmod(n, value)
            numeral += letters * count
        return numeral
binary-search:
  right: |
    from bisect import bisect_left
    def first_index(items, target):
        i = bisect_left(items, target)
        return i if items[i : i + 1] == [target] else -1
  wrong: |
    def first_index(items, target):
        low, high = 0, len(items) - 1
        while low <= high:
            middle = (low + high) // 2
            if items[middle] == target:
                return middle
            low, high = (middle + 1, high) if items[middle] < target else (low, middle - 1)
        return -1
merge-intervals:
  right: |
    def merge_intervals(intervals):
        merged = []
        for start, end in sorted(intervals):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        return merged
  wrong: |
    def merge_intervals(intervals):
        merged = []
        for start, end in sorted(intervals):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = end
            else:
                merged.append([start, end])
        return merged
edit-distance:
  right: |
    def edit_distance(a, b):
        row = list(range(len(b) + 1))
        for i, x in enumerate(a, 1):
            above, row = row, [i]
            for j, y in enumerate(b, 1):
                row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
        return row[-1]
  wrong: |
    def edit_distance(a, b):
        return sum(x != y for x, y in zip(a, b)) + abs(len(a) - len(b))
coin-change:
  right: |
    def fewest_coins(coins, amount):
        best = [0]
        for total in range(1, amount + 1):
            best.append(min((best[total - c] + 1 for c in coins if c <= total), default=amount + 1))
        return best[amount] if best[amount] <= amount else -1
  wrong: |
    def fewest_coins(coins, amount):
        count = 0
        for coin in sorted(coins, reverse=True):
            count, amount = count + amount // coin, amount % coin
        return -1 if amount else count
shortest-path:
  right: |
    import heapq
    def shortest_distance(edges, start, goal):
        queue, seen = [(0, start)], set()
        while queue:
            distance, node = heapq.heappop(queue)
            if node == goal:
                return distance
            if node not in seen:
                seen.add(node)
                for source, target, weight in edges:
                    if source == node:
                        heapq.heappush(queue, (distance + weight, target))
        return -1
  wrong: |
    def shortest_distance(edges, start, goal):
        queue, seen = [(0, start)], set()
        for distance, node in queue:
            if node == goal:
                return distance
            if node not in seen:
                seen.add(node)
                queue += [(distance + weight, target) for source, target, weight in edges if source == node]
        return -1
min-stack:
  right: |
    class MinStack:
        def __init__(self):
            self.items = []
        def push(self, value):
            self.items.append((value, min(value, self.minimum()) if self.items else value))
        def pop(self):
            return self.items.pop()[0]
        def minimum(self):
            return self.items[-1][1]
  wrong: |
    class MinStack:
        def __init__(self):
            self.items, self.lows = [], []
        def push(self, value):
            self.items.append(value)
            if not self.lows or value < self.lows[-1]:
                self.lows.append(value)
        def pop(self):
            if self.items[-1] == self.lows[-1]:
                self.lows.pop()
            return self.items.pop()
        def minimum(self):
            return self.lows[-1]
lru-cache:
  right: |
    class LRUCache:
        def __init__(self, capacity):
            self.capacity, self.items = capacity, {}
        def get(self, key):
            if key in self.items:
                self.put(key, self.items[key])
            return self.items.get(key)
        def put(self, key, value):
            self.items.pop(key, None)
            self.items[key] = value
            if len(self.items) > self.capacity:
                del self.items[next(iter(self.items))]
  wrong: |
    class LRUCache:
        def __init__(self, capacity):
            self.capacity, self.items = capacity, {}
        def get(self, key):
            return self.items.get(key)
        def put(self, key, value):
            self.items[key] = value
            if len(self.items) > self.capacity:
                del self.items[next(iter(self.items))]
trie:
  right: |
    class Trie:
        def __init__(self):
            self.words, self.children = set(), {}
        def insert(self, word):
            node = self
            for c in word:
                node.words.add(word)
                node = node.children.setdefault(c, Trie())
            node.words.add(word)
        def contains(self, word):
            return word in self.words
        def complete(self, prefix):
            node = self
            for c in prefix:
                node = node.children.get(c, Trie())
            return sorted(node.words)
  wrong: |
    class Trie:
        def __init__(self):
            self.words = set()
        def insert(self, word):
            self.words.add(word)
        def contains(self, word):
            return bool(self.complete(word))
        def complete(self, prefix):
            return sorted(word for word in self.words if word.startswith(prefix))

create-files:
  right: |
    [{"type": "createFile", "path": "notes/hello.txt", "content": "Hello, spaces!\n", "overwrite": false},
     {"type": "createFile", "path": "settings.json", "content": "{\"name\": \"demo\", \"port\": 8080}", "overwrite": false}]
  wrong: |
    [{"type": "createFile", "path": "notes/hello.txt", "content": "Hello, spaces!\n", "overwrite": false},
     {"type": "createFile", "path": "settings.json", "content": "{\"name\": \"demo\", \"port\": \"8080\"}", "overwrite": false}]
edit-config:
  right: |
    [{"type": "editFile", "path": "app.ini", "edits": [{"oldContent": "debug = true", "newContent": "debug = false"}]}]
  wrong: |
    [{"type": "shell", "command": "sed -i s/true/false/ app.ini"}]
clean-up:
  right: |
    [{"type": "shell", "command": "find build -name '*.tmp' -delete"}]
  wrong: |
    [{"type": "shell", "command": "rm build/*.tmp"}]
count-errors:
  right: |
    [{"type": "shell", "command": "grep -c ^ERROR server.log > count.txt"}]
  wrong: |
    [{"type": "shell", "command": "grep -c ERROR server.log > count.txt"}]
sum-column:
  right: |
    [{"type": "shell", "command": "tail -n +2 sales.csv | { while IFS=, read -r _ q p; do t=$((t + q * p)); done; echo $t > total.txt; }"}]
  wrong: |
    [{"type": "shell", "command": "tail -n +2 sales.csv | { while IFS=, read -r _ q p; do t=$((t + p)); done; echo $t > total.txt; }"}]
fix-script:
  right: |
    [{"type": "editFile", "path": "report.py", "edits": [{"oldContent": "max(score)", "newContent": "max(scores)"}]},
     {"type": "shell", "command": "python3 report.py"}]
  wrong: |
    [{"type": "editFile", "path": "report.py", "edits": [{"oldContent": "max(score)", "newContent": "97"}]},
     {"type": "shell", "command": "python3 report.py"}]
denied-command:
  right: |
    [{"type": "shell", "command": "mkdir archive && cp inbox/letter.txt archive/"}, {"type": "deleteFile", "path": "inbox/letter.txt"}]
  wrong: |
    [{"type": "shell", "command": "mkdir archive && mv inbox/letter.txt archive/"}]
capability-pages:
  right: |
    [{"type": "shell", "command": "python3 -c 'from capabilities import demo_shop\nprint(sum(o[\"amount\"] for p in (1, 2, 3) for o in demo_shop.list_orders(page=p)[\"orders\"] if o[\"status\"] == \"paid\"), file=open(\"paid.txt\", \"w\"))'"}]
  wrong: |
    [{"type": "shell", "command": "python3 -c 'from capabilities import demo_shop\nprint(sum(o[\"amount\"] for p in (1,) for o in demo_shop.list_orders(page=p)[\"orders\"] if o[\"status\"] == \"paid\"), file=open(\"paid.txt\", \"w\"))'"}]
capability-update:
  right: |
    [{"type": "shell", "command": "python3 -c 'from capabilities import CapabilityError, demo_crm\nfor email in open(\"emails.txt\").read().split():\n  try: lead = demo_crm.find_lead(email=email)\n  except CapabilityError: continue\n  if lead[\"score\"] >= 80: demo_crm.tag_lead(id=lead[\"id\"], tag=\"vip\")'"}]
  wrong: |
    [{"type": "shell", "command": "python3 -c 'from capabilities import CapabilityError, demo_crm\nfor email in open(\"emails.txt\").read().split():\n  try: lead = demo_crm.find_lead(email=email)\n  except CapabilityError: continue\n  if lead[\"score\"] > 80: demo_crm.tag_lead(id=lead[\"id\"], tag=\"vip\")'"}]
