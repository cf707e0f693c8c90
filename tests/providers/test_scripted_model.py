import json
import socket
import threading

import httpx
import pytest

from pinfold.testing import ScriptedModel, say


def ask(model, text="hello"):
    body = {"messages": [{"role": "user", "content": text}]}
    return httpx.post(f"{model.base_url}/chat/completions", json=body, trust_env=False)


def test_a_function_answers_from_the_request():
    with ScriptedModel(lambda request: f"{request.index}:{request.prompts[-1]}") as model:
        assert "0:one" in ask(model, "one").text
        assert "1:two" in ask(model, "two").text


def test_a_script_that_has_run_out_refuses_until_it_gets_another():
    with ScriptedModel(["only"], record=False) as model:
        assert [ask(model).status_code for _ in range(2)] == [200, 400]
        model.play(["more"])
        assert "more" in ask(model).text
    assert (model.request_count, model.requests) == (3, [])


def test_a_failed_assertion_in_the_script_fails_the_test():
    def script(request):
        assert request.prompts == ["expected"]

    with pytest.raises(AssertionError, match="expected"), ScriptedModel(script) as model:
        ask(model)


def test_leaving_the_block_ends_a_stalled_stream_and_its_thread():
    before = set(threading.enumerate())
    with httpx.Client(trust_env=False) as client:
        with ScriptedModel([say("a").stalled()]) as model:
            response = client.send(
                client.build_request("POST", model.base_url, json={}), stream=True
            )
        assert set(threading.enumerate()) <= before
        with pytest.raises(httpx.RemoteProtocolError):
            response.read()


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("sent", [b"host: x", b"content-length: ", b"content-length: 9\r\n\r\n{"])
def test_half_a_request_is_no_request(sent):
    with ScriptedModel(["hi"]) as model:
        with socket.create_connection(("127.0.0.1", model.port)) as client:
            client.sendall(b"POST /v1 HTTP/1.1\r\n" + sent)
            client.shutdown(socket.SHUT_WR)
            assert client.recv(100) == b""
        assert "hi" in ask(model).text


def test_install_adds_to_what_the_folder_has(agent_dir):
    (agent_dir / "settings.json").write_text('{"theme": "light"}')
    with ScriptedModel() as one, ScriptedModel() as two:
        one.install(agent_dir, "one")
        two.install(agent_dir, "two", contextWindow=99)
    providers = json.loads((agent_dir / "models.json").read_text())["providers"]
    assert [entry["baseUrl"] for entry in providers.values()] == [one.base_url, two.base_url]
    settings = json.loads((agent_dir / "settings.json").read_text())
    assert settings == {"theme": "light", "defaultProvider": "two", "defaultModel": "scripted"}
