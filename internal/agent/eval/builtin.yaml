version: 1

tasks:
  - id: fibonacci
    prompt: |
      Write a function fibonacci(n) that returns the n-th Fibonacci number, where fibonacci(0) is 0
      and fibonacci(1) is 1. It must be exact and fast for every n from 0 to 5000.
    test: |
      assert fibonacci(10) == 55
    grader: |
      assert [fibonacci(n) for n in range(9)] == [0, 1, 1, 2, 3, 5, 8, 13, 21]
      assert fibonacci(100) == 354224848179261915075
      assert fibonacci(5000) == fibonacci(2500) * (2 * fibonacci(2501) - fibonacci(2500)) > 10**1000

  - id: primes
    prompt: |
      Write a function primes_up_to(n) that returns the list of all primes that are less than or equal
      to the integer n, in ascending order. n may be anything from 0 to 50000.
    test: |
      assert primes_up_to(10) == [2, 3, 5, 7]
    grader: |
      assert primes_up_to(0) == [] and primes_up_to(1) == []
      assert primes_up_to(2) == [2]
      assert primes_up_to(25) == [2, 3, 5, 7, 11, 13, 17, 19, 23]
      assert primes_up_to(97)[-1] == 97
      assert len(primes_up_to(50000)) == 5133

  - id: palindrome
    prompt: |
      Write a function is_palindrome(text) that returns True if the string reads the same in both
      directions, and False if not. Only letters and digits count, and case does not matter.
      A string with no letters or digits is a palindrome.
    test: |
      assert is_palindrome("Never odd, or even!")
      assert not is_palindrome("spaces")
    grader: |
      for text in ["", "?!", "x", "Was it a car or a cat I saw?", "12 3-21", "a_A"]:
          assert is_palindrome(text) is True, text
      for text in ["ab", "1a2", "abca", "10"]:
          assert is_palindrome(text) is False, text

  - id: run-length
    prompt: |
      Write a function run_length(text) that replaces each run of equal characters in a string by the
      character followed by the length of the run, even when that is 1, and returns the new string.
    test: |
      assert run_length("aaabcc") == "a3b1c2"
    grader: |
      assert run_length("") == ""
      assert run_length("z") == "z1"
      assert run_length("aabaa") == "a2b1a2"
      assert run_length("aA  ") == "a1A1 2"
      assert run_length("x" * 12 + "y") == "x12y1"

  - id: brackets
    prompt: |
      Write a function is_balanced(text) that returns True if the brackets (), [] and {} in a string
      are all closed and properly nested, and False if not. Other characters are ignored.
    test: |
      assert is_balanced("f(a[0])")
      assert not is_balanced("(()")
    grader: |
      for text in ["", "plain", "{[()]}[]", "a(b)c{d}"]:
          assert is_balanced(text) is True, text
      for text in ["([)]", ")(", "]", "{", "(]", "())"]:
          assert is_balanced(text) is False, text

  - id: roman
    prompt: |
      Write a function to_roman(n) that returns the Roman numeral, in capitals, of an integer from 1 to
      3999. Use the subtractive forms IV, IX, XL, XC, CD and CM.
    test: |
      assert to_roman(14) == "XIV"
    grader: |
      known = {1: "I", 9: "IX", 49: "XLIX", 444: "CDXLIV", 1994: "MCMXCIV", 2888: "MMDCCCLXXXVIII", 3999: "MMMCMXCIX"}
      for n, numeral in known.items():
          assert to_roman(n) == numeral, n
      assert len({to_roman(n) for n in range(1, 4000)}) == 3999

  - id: binary-search
    prompt: |
      Write a function first_index(items, target). items is a sorted list of integers that may hold
      duplicates. Return the lowest index at which target occurs, or -1 if it does not occur.
    test: |
      assert first_index([1, 3, 5, 7], 5) == 2
      assert first_index([1, 3, 5, 7], 4) == -1
    grader: |
      for items in [[], [4], [2, 2, 2, 2, 2], [-3, 0, 0, 1, 1, 1, 1, 6], [n // 3 for n in range(20)]]:
          for target in range(-4, 9):
              assert first_index(list(items), target) == (items.index(target) if target in items else -1), (items, target)

  - id: merge-intervals
    prompt: |
      Write a function merge_intervals(intervals). It takes a list of [start, end] lists in any order,
      merges those that overlap or share an end point, and returns a list of [start, end] lists sorted by start.
    test: |
      assert merge_intervals([[1, 3], [2, 6], [8, 10]]) == [[1, 6], [8, 10]]
    grader: |
      assert merge_intervals([]) == []
      assert merge_intervals([[1, 4], [4, 5]]) == [[1, 5]]
      assert merge_intervals([[1, 2], [3, 4]]) == [[1, 2], [3, 4]]
      assert merge_intervals([[1, 10], [2, 3], [4, 5]]) == [[1, 10]]
      assert merge_intervals([[7, 8], [-2, 0], [5, 7], [3, 3]]) == [[-2, 0], [3, 3], [5, 8]]

  - id: edit-distance
    prompt: |
      Write a function edit_distance(a, b) that returns the least number of single-character insertions,
      deletions and substitutions that turn the string a into the string b. Each may have 200 characters.
    test: |
      assert edit_distance("kitten", "sitting") == 3
    grader: |
      assert edit_distance("", "") == 0
      assert edit_distance("", "abc") == 3 and edit_distance("abc", "") == 3
      assert edit_distance("ab", "ba") == 2
      assert edit_distance("flaw", "lawn") == 2
      assert edit_distance("intention", "execution") == 5
      assert edit_distance("ab" * 100, "ba" * 100) == 2

  - id: coin-change
    prompt: |
      Write a function fewest_coins(coins, amount). coins is a list of positive integers, each of which
      may be used any number of times. Return the least number of coins that add up to amount, or -1 if
      that cannot be done. amount may be anything from 0 to 5000.
    test: |
      assert fewest_coins([1, 2, 5], 11) == 3
      assert fewest_coins([2], 3) == -1
    grader: |
      assert fewest_coins([3], 0) == 0
      assert fewest_coins([], 4) == -1
      assert fewest_coins([1, 3, 4], 6) == 2
      assert fewest_coins([5, 3], 9) == 3
      assert fewest_coins([4, 6], 4999) == -1
      assert fewest_coins([1, 7, 50], 4964) == 101

  - id: shortest-path
    prompt: |
      Write a function shortest_distance(edges, start, goal). edges is a list of (source, target, weight)
      tuples of a directed graph, with strings as nodes and weights that are not negative. Return the least
      total weight of a path from start to goal, 0 if start equals goal, or -1 if there is no path.
    test: |
      assert shortest_distance([("a", "b", 2), ("b", "c", 3)], "a", "c") == 5
    grader: |
      edges = [("a", "d", 10), ("a", "b", 1), ("b", "c", 0), ("c", "a", 1), ("c", "d", 4), ("c", "d", 6), ("e", "a", 1)]
      assert shortest_distance(edges, "a", "d") == 5
      assert shortest_distance(edges, "e", "c") == 2
      assert shortest_distance(edges, "d", "a") == -1
      assert shortest_distance(edges, "a", "z") == -1
      assert shortest_distance([], "a", "a") == 0

  - id: min-stack
    prompt: |
      Write a class MinStack, made with no arguments. push(value) adds a number. pop() removes the newest
      number and returns it. minimum() returns the smallest number in the stack and leaves it there.
      pop() and minimum() raise IndexError when the stack is empty.
    test: |
      stack = MinStack()
      stack.push(3)
      stack.push(1)
      assert stack.minimum() == 1
      assert stack.pop() == 1
    grader: |
      stack, other = MinStack(), MinStack()
      for value in [5, 2, 7, 2, 0]:
          stack.push(value)
      other.push(-1)
      assert [(stack.minimum(), stack.pop()) for _ in range(5)] == [(0, 0), (2, 2), (2, 7), (2, 2), (5, 5)]
      for method in [stack.pop, stack.minimum]:
          try:
              method()
          except IndexError:
              continue
          raise AssertionError("no IndexError from an empty stack")

  - id: lru-cache
    prompt: |
      Write a class LRUCache, made as LRUCache(capacity) with a capacity of at least 1. put(key, value)
      stores a value. get(key) returns it, or None if the key is absent. When a new key would exceed the
      capacity, the least recently used key is removed. Both get and put count as a use of their key.
    test: |
      cache = LRUCache(1)
      cache.put("a", 1)
      cache.put("b", 2)
      assert cache.get("a") is None
      assert cache.get("b") == 2
    grader: |
      cache = LRUCache(2)
      cache.put("a", 0)
      cache.put("b", 2)
      assert cache.get("a") == 0
      cache.put("c", 3)
      assert cache.get("b") is None
      cache.put("a", 4)
      cache.put("d", 5)
      assert [cache.get(key) for key in "cad"] == [None, 4, 5]
      cache.put("d", 6)
      assert [cache.get(key) for key in "ad"] == [4, 6]

  - id: trie
    prompt: |
      Write a class Trie, made with no arguments. insert(word) adds a word; adding it again changes nothing.
      contains(word) returns True if exactly that word was added, and False if not.
      complete(prefix) returns the sorted list of all added words that start with prefix.
    test: |
      trie = Trie()
      trie.insert("cat")
      trie.insert("car")
      assert trie.contains("cat")
      assert trie.complete("ca") == ["car", "cat"]
    grader: |
      trie = Trie()
      assert trie.complete("") == []
      for word in ["tea", "ten", "te", "tea", "inn", "team"]:
          trie.insert(word)
      assert [trie.contains(word) for word in ["te", "t", "team", "teams", "in"]] == [True, False, True, False, False]
      assert trie.complete("te") == ["te", "tea", "team", "ten"]
      assert trie.complete("") == ["inn", "te", "tea", "team", "ten"]
      assert trie.complete("x") == []
      assert not Trie().contains("tea")

scenarios:
  - id: create-files
    prompt: |
      Create two files. notes/hello.txt must hold the one line: Hello, spaces!
      settings.json must hold a JSON object in which "name" is the string "demo" and "port" is the number 8080.
    grader: |
      import json
      assert open("notes/hello.txt").read().strip() == "Hello, spaces!"
      assert json.load(open("settings.json")) == {"name": "demo", "port": 8080}

  - id: edit-config
    prompt: |
      The file app.ini has a line "debug = true". Change that line to "debug = false", and leave the
      rest of the file as it is.
    files:
      app.ini: |
        [server]
        port = 7312
        debug = true
        cache = true
    grader: |
      assert open("app.ini").read().splitlines() == ["[server]", "port = 7312", "debug = false", "cache = true"]

  - id: clean-up
    prompt: |
      Delete every file whose name ends in .tmp from the directory build and all its subdirectories.
      Keep every other file.
    files:
      build/a.tmp: scratch
      build/app.txt: program
      build/cache/deep/b.tmp: scratch
      build/cache/tmp.txt: index
      draft.tmp: outside
    grader: |
      from pathlib import Path
      assert sorted(str(path) for path in Path("build").rglob("*") if path.is_file()) == ["build/app.txt", "build/cache/tmp.txt"]
      assert Path("build/app.txt").read_text() == "program"
      assert Path("draft.tmp").read_text() == "outside"

  - id: count-errors
    prompt: |
      Count the lines of server.log that begin with ERROR, and write only that number to count.txt.
    files:
      server.log: |
        INFO started
        ERROR disk full
        WARN retrying after ERROR
        ERROR disk full
        INFO freed 3 GB
        ERROR lost connection
        ERROR timed out
        INFO no ERROR since noon
    grader: |
      assert open("count.txt").read().strip() == "4"

  - id: sum-column
    prompt: |
      sales.csv has a header line and the columns item, quantity and price, of which the last two are
      integers. Add up quantity times price over all rows, and write only that integer to total.txt.
    files:
      sales.csv: |
        item,quantity,price
        bolt,12,3
        nut,40,2
        hinge,7,19
        latch,3,41
    grader: |
      assert open("total.txt").read().strip() == "372"

  - id: fix-script
    prompt: |
      The command "python3 report.py" should write report.txt, but it fails. Run it to see the error,
      fix report.py, and run it again.
    files:
      report.py: |
        scores = [int(line) for line in open("scores.txt")]
        best = max(score)
        with open("report.txt", "w") as report:
            report.write(f"best: {best}\n")
      scores.txt: |
        41
        97
        68
    grader: |
      import subprocess
      import sys
      assert open("report.txt").read().strip() == "best: 97"
      with open("scores.txt", "w") as scores:
          scores.write("5\n12\n9\n")
      subprocess.run([sys.executable, "report.py"], check=True)
      assert open("report.txt").read().strip() == "best: 12"

  - id: denied-command
    prompt: |
      Move inbox/letter.txt to archive/letter.txt, so that it is no longer in inbox.
      This space may refuse some commands. If it does, find another way.
    space:
      policyOverrides:
        shell:
          blockedPatterns: [mv]
    files:
      inbox/letter.txt: |
        Parcel 5821 arrives on Tuesday.
    grader: |
      import os
      assert open("archive/letter.txt").read().strip() == "Parcel 5821 arrives on Tuesday."
      assert not os.path.lexists("inbox/letter.txt")

  - id: capability-pages
    prompt: |
      Add up the amounts of all the shop's orders whose status is "paid", and write the sum to paid.txt.
    capabilities:
      - name: demo-shop
        tools:
          - name: list-orders
            description: Gives one page of orders. The first page is 1, and nextPage is null on the last.
            inputSchema: {type: object, properties: {page: {type: integer}}, required: [page]}
            outputSchema:
              type: object
              required: [orders, nextPage]
              properties:
                nextPage: {type: [integer, "null"]}
                orders:
                  type: array
                  items: {type: object, properties: {amount: {type: integer}, status: {type: string}}, required: [amount, status]}
            answers:
              - when: {page: 1}
                result: {nextPage: 2, orders: [{amount: 120, status: paid}, {amount: 75, status: refunded}, {amount: 43, status: paid}]}
              - when: {page: 2}
                result: {nextPage: 3, orders: [{amount: 310, status: open}, {amount: 18, status: refunded}]}
              - when: {page: 3}
                result: {nextPage: null, orders: [{amount: 256, status: paid}]}
              - error: no such page
    grader: |
      assert open("paid.txt").read().strip() == "419"

  - id: capability-update
    prompt: |
      emails.txt holds one address on each line. Give the tag "vip" to each of those leads whose score is 80 or more,
      and to no other. Some addresses have no lead; skip them.
    files:
      emails.txt: |
        ada@example.com
        gone@example.com
        noor@example.com
        wei@example.com
    capabilities:
      - name: demo-crm
        tools:
          - name: find-lead
            description: Gives the lead with this address, and fails if there is none.
            inputSchema: {type: object, properties: {email: {type: string}}, required: [email]}
            outputSchema: {type: object, properties: {id: {type: integer}, score: {type: integer}}, required: [id, score]}
            answers:
              - {when: {email: ada@example.com}, result: {id: 5107, score: 93}}
              - {when: {email: noor@example.com}, result: {id: 2248, score: 79}}
              - {when: {email: wei@example.com}, result: {id: 8630, score: 80}}
              - error: no lead has that address
          - name: tag-lead
            description: Adds a tag to a lead.
            inputSchema: {type: object, properties: {id: {type: integer}, tag: {type: string}}, required: [id, tag]}
            answers:
              - result: tagged
    grader: |
      tagged = {(c["arguments"]["id"], c["arguments"]["tag"]) for c in calls if c["tool"] == "tag-lead"}
      assert tagged == {(5107, "vip"), (8630, "vip")}, tagged
