from flask import Flask

app = Flask(__name__)


@app.route("/<name>")
def greet(name):
    return f"hello {name}"


print(app.test_client().get("/world").get_data(as_text=True))
