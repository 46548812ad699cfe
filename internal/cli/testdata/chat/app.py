import flask

app = flask.Flask(__name__)


@app.route("/")
def home() -> str:
    return f"Flask from {flask.__file__}"


app.run()
