import json
from urllib.request import urlopen

for rank, story in enumerate(json.load(urlopen("http://news.test:PORT/top.json")), 1):
    item = json.load(urlopen(f"http://news.test:PORT/item/{story}"))
    print(f"{rank}. {item['title']}")
