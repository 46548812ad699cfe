import json
from urllib.request import urlopen

print("Your address is", json.load(urlopen("http://ip.test:PORT/"))["ip"])
