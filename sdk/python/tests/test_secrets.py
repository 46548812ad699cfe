import pytest

from agent_spaces import AgentSpaces, NotFoundError, ValidationError


def test_a_secret_is_stored_granted_and_deleted(client: AgentSpaces) -> None:
    secret = client.secrets.set(
        "github", value="hunter2", hosts=["example.test"], header="X-Token: {}"
    )
    assert (secret.hosts, secret.header) == (["example.test"], "X-Token: {}")
    assert client.secrets.list() == [secret]
    with client.spaces.create(secrets={"GH_TOKEN": "github"}) as space:
        assert space.exec("echo $GH_TOKEN").stdout.startswith("spaces_secret_")
    with pytest.raises(ValidationError, match="matches every host"):
        client.secrets.set("github", value="hunter2", hosts=["*"])
    client.secrets.delete("github")
    with pytest.raises(NotFoundError):
        client.secrets.delete("github")
