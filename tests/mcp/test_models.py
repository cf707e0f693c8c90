"""The `models` global."""

import email
import json
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from google.genai import types as google
from openai.types import ImagesResponse

from pinfold.testing import ScriptedModel, call, fail, say
from tests.mcp.support import error_of, value_of

PRICES = {"input": 1000, "output": 2000}
QUESTIONS = {
    "mood": {"type": "choice", "instructions": "Mood?", "criteria": {"good": "+", "bad": "-"}},
    "urgency": {"type": "score", "instructions": "Urgent?", "criteria": ["no", "soon", "now"]},
    "spam": {"type": "bool", "instructions": "Spam?", "criteria": {"true": "ad", "false": "not"}},
}
CLASSIFY = (
    "models.classify({provider: 'scripted', id: 'scripted', baseUrl: 'http://127.0.0.1:1'}, "
    f"{{state: {{message: 'Fix it!'}}, questions: {json.dumps(QUESTIONS)}}})"
)
VERDICT = say('```json\n{"mood": "Bad", "urgency": 2, "spam": false, "confidence": 0.9}\n```')
PAID = VERDICT.using(input=100, output=50)  # $0.20
PICTURE = b64encode(b"\x89PNG\r\n\x1a\nmade up").decode()


@pytest.mark.parametrize("api", ["openai-responses", "anthropic-messages", "google-generative-ai"])
async def test_any_chat_model_classifies_and_no_probability_is_made_up(agent_with, agent_dir, api):
    with ScriptedModel([VERDICT], api=api) as judge:
        judge.install(agent_dir)
        async with agent_with() as agent:
            result = await value_of(agent, f"return {CLASSIFY}")
    assert result["answers"] == {
        "mood": {"type": "choice", "choice": "bad"},
        "urgency": {"type": "score", "score": 2},
        "spam": {"type": "bool", "value": False},
    }
    assert judge.requests[0].prompts == ['{"message": "Fix it!"}']
    assert "Urgent?" in judge.requests[0].system


async def test_failures_are_results_and_misuse_throws(agent_with, configure):
    configure(retry={"baseDelayMs": 1})
    wrong = say('{"mood": "good", "urgency": 3, "spam": true}').using(input=100, output=1)
    async with agent_with([fail(429, "slow"), VERDICT, fail(400, "no"), wrong]) as agent:
        results = [await value_of(agent, f"return {CLASSIFY}") for _ in range(3)]
        assert [result["stopReason"] for result in results] == ["stop", "error", "error"]
        assert "no valid answer to 'urgency'" in results[2]["errorMessage"]
        assert (results[2]["answers"], results[2]["usage"]["input"]) == ({}, 100)
        for old, new, words in [
            ("id: 'scripted'", "id: 'scriptd'", "scripted/scripted?"),
            ("id: 'scripted'", "id: 'a/../b'", "not the id"),
            ('"score"', '"rank"', "questions.urgency"),
        ]:
            assert words in await error_of(agent, f"await {CLASSIFY.replace(old, new)}")


async def test_the_catalogue_holds_no_key_or_address(agent_with, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-secret-key")
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    async with agent_with() as agent:
        chat = await value_of(agent, "return models.getAvailableOfType('classifier')")
        ready = await value_of(agent, "return models.getAvailableOfType('image')")
        known = await value_of(agent, "return models.getModelsOfType('image', 'google')")
        absent = "return typeof await models.getModelOfType('chat', 'scripted', 'other')"
        assert await value_of(agent, absent) == "undefined"
        assert "generateImages(" in await value_of(agent, "return api('models')")
    assert {"scripted", "openai"} <= {model["provider"] for model in chat}
    assert "a-secret-key" not in (text := json.dumps([chat, ready])) and "http" not in text
    assert "openai" in (providers := {model["provider"] for model in ready})
    assert "google" not in providers
    assert min(model["cost"]["output"] for model in known) >= 10  # Not the price of its text.


async def test_four_at_once(agent_with):
    running, peak = [], []

    def slowly(request):
        running.append(request)
        while len(running) < 4 and not peak:
            time.sleep(0.01)
        time.sleep(0.05)
        peak.append(len(running))
        running.pop()
        return VERDICT

    async with agent_with(slowly) as agent:
        await value_of(agent, f"await Promise.all(Array.from({{length: 12}}, () => {CLASSIFY}))")
    assert (len(peak), max(peak)) == (12, 4)


async def test_the_cost_is_in_the_result_the_session_and_the_limit(agent_with, agent_dir, model):
    model.install(agent_dir, cost=PRICES)
    script = call("codemode", code=f"while (true) text((await {CLASSIFY}).usage.cost.total)")
    async with agent_with([script.using(input=1, output=0), *[PAID] * 9], max_cost=0.5) as agent:
        await agent.prompt("Sort them.")
        result = next(message for message in agent.messages if message.role == "toolResult")
        assert result.usage.cost.total == pytest.approx(0.6)
        assert "--max-cost 0.5" in result.content[-1].text
        assert agent.stats()["cost"] == pytest.approx(0.601)
    assert model.request_count == 4


def test_run_has_models_and_a_limit(pinfold, model, agent_dir):
    model.install(agent_dir, cost=PRICES)
    model.play([PAID] * 3)
    code = f"while (true) text((await {CLASSIFY}).answers.mood.choice)"
    done = pinfold("run", "--sandbox", "wasm", "--max-cost", 0.3, "-", input=code, code=1)
    assert done.stdout == "bad\nbad\n" and "--max-cost 0.3" in done.stderr


@pytest.fixture
def painter(model, agent_dir):
    """Declares an image model on a loopback server, which gives `reply` and keeps the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.requests.append((self.path, self.headers, body))
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(json.dumps(server.reply).encode())

        def log_message(self, *_):
            pass

    def declare(api, reply, status=200):
        server.requests, server.reply, server.status = [], reply, status
        data = json.loads((path := agent_dir / "models.json").read_text())
        entry = {"type": "image", "id": "p", "api": api, "input": ["text", "image"], "cost": PRICES}
        url = f"http://127.0.0.1:{server.server_port}/v1"
        data["providers"]["art"] = {"baseUrl": url, "apiKey": "the-secret-key", "models": [entry]}
        path.write_text(json.dumps(data))
        return server.requests

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield declare
        server.shutdown()


async def paint(agent_with, *, with_picture=False, **options):
    blocks = [{"type": "text", "text": "A fox"}]
    blocks += [{"type": "image", "data": PICTURE, "mimeType": "image/png"}] * with_picture
    arguments = json.dumps([{"provider": "art", "id": "p"}, {"input": blocks}, options])
    async with agent_with() as agent:
        result = await value_of(agent, f"return models.generateImages(...{arguments})")
        assert agent.budget.cost == result["usage"]["cost"]["total"]
    if result["stopReason"] == "stop":
        assert result["output"] == [{"type": "image", "data": PICTURE, "mimeType": "image/png"}]
    return result


async def test_openai_images(agent_with, painter):
    tokens = {"input_tokens": 100, "output_tokens": 50, "total_tokens": 150}
    usage = tokens | {"input_tokens_details": {"image_tokens": 0, "text_tokens": 100}}
    reply = ImagesResponse(created=1, data=[{"b64_json": PICTURE}], usage=usage)
    requests = painter("openai-images", reply.model_dump())
    result = await paint(agent_with, aspectRatio="3:2")
    assert result["usage"]["cost"]["total"] == pytest.approx(0.2)
    await paint(agent_with, with_picture=True)
    assert "1:1" in (await paint(agent_with, aspectRatio="16:9"))["errorMessage"]
    (path, headers, body), (edit_path, edit_headers, form) = requests
    assert (path, headers["authorization"]) == ("/v1/images/generations", "Bearer the-secret-key")
    assert json.loads(body) == {"model": "p", "prompt": "A fox", "size": "1536x1024"}
    head = f"Content-Type: {edit_headers['content-type']}\r\n\r\n".encode()
    parts = [part.get_payload(decode=True) for part in email.message_from_bytes(head + form).walk()]
    assert (edit_path, parts[1:]) == (
        "/v1/images/edits",
        [b"p", b"A fox", b"\x89PNG\r\n\x1a\nmade up"],
    )


async def test_openrouter_images_cost_what_was_billed(agent_with, painter):
    data = [{"b64_json": PICTURE, "media_type": "image/png"}]
    requests = painter("openrouter-images", {"data": data, "usage": {"cost": 0.04}})
    assert (await paint(agent_with, with_picture=True, size="2K"))["usage"]["cost"]["total"] == 0.04
    path, _, body = requests[0]
    assert (path, json.loads(body)["resolution"]) == ("/v1/images", "2K")
    assert PICTURE in json.loads(body)["input_references"][0]["image_url"]["url"]


async def test_google_images(agent_with, painter):
    parts = [{"inlineData": {"mimeType": "image/png", "data": PICTURE}}]
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 50}
    reply = {"candidates": [{"content": {"parts": parts}}], "usageMetadata": usage}
    google.GenerateContentResponse.model_validate_json(json.dumps(reply))
    requests = painter("google-images", reply)
    assert (await paint(agent_with, aspectRatio="16:9"))["usage"]["output"] == 50
    path, headers, body = requests[0]
    assert (path, headers["x-goog-api-key"]) == ("/v1/models/p:generateContent", "the-secret-key")
    config = google.GenerateContentConfig.model_validate(json.loads(body)["generationConfig"])
    assert config.image_config.aspect_ratio == "16:9"

    painter("google-images", {"usageMetadata": usage})
    declined = await paint(agent_with)
    assert "made no image" in declined["errorMessage"] and declined["usage"]["input"] == 100


async def test_an_error_that_quotes_the_key_does_not_give_it_away(agent_with, painter):
    painter("openai-images", {"error": {"message": "Wrong key: the-secret-key"}}, status=401)
    message = (await paint(agent_with))["errorMessage"]
    assert "Wrong key" in message and "the-secret-key" not in message
