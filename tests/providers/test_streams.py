"""The parts under every API: the event reader, the body encoder and the reading of errors."""

import json
import time
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.core.messages import AssistantMessage, Text, Thinking, ToolCall, UserMessage
from pinfold.core.model import Model, ProviderError, Request
from pinfold.core.providers import sse
from pinfold.core.providers.answer import AnswerBuilder
from pinfold.core.providers.api import load_api
from pinfold.core.providers.failures import http_failure
from pinfold.core.providers.history import BodyEncoder
from tests.providers.support import APIS, PICTURE, result_of

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@quick
@given(
    texts=st.lists(st.text(st.sampled_from('a é\n\r"\u2028\x85🌍:')), max_size=5),
    newline=st.sampled_from(["\n", "\r\n"]),
    size=st.integers(1, 40),
)
def test_events_do_not_depend_on_where_the_chunks_end(texts, newline, size):
    events = [{"text": text} for text in texts]
    frames = (f"event: e\ndata: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)
    stream = "".join(frames).replace("\n", newline).encode()
    reader = sse.EventReader()
    chunks = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [event for chunk in chunks for event in reader.feed(chunk)] == events
    assert list(reader.close()) == []


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 1 << 20)
    reader = sse.EventReader()
    with pytest.raises(ProviderError, match="over 1 MiB"):
        for _ in range(20):
            list(reader.feed(b"x" * 65536))


def model_of(api, **fields):
    return Model(id="m", provider="p", api=api, base_url="http://example.com", **fields)


def encode(encoder, model, messages):
    unused = AnswerBuilder(answer(model.api), model.cost, print)
    return encoder.encode(load_api(model.api)(Request(model, "system", messages), unused))


def answer(api, *content, provider="p", stop_reason="stop"):
    return AssistantMessage(
        api=api, provider=provider, model="m", content=content, stop_reason=stop_reason
    )


@quick
@given(api=st.sampled_from(APIS), data=st.data())
def test_kept_bytes_always_equal_a_fresh_encoding(api, data):
    one, two = ToolCall(id="one", name="bash"), ToolCall(id="t|2", name="bash")
    pool = [
        UserMessage(content="hi"),
        UserMessage(content=""),
        UserMessage(content=[PICTURE]),
        answer(api, Text(text="yes")),
        answer(api, Thinking(thinking="hm"), one, two),
        answer(api, two, provider="other"),
        answer(api, one, stop_reason="error"),
        result_of(one, "out"),
        result_of(two, PICTURE),
    ]
    compat = {"requiresAssistantAfterToolResult": True, "cacheControlFormat": "anthropic"}
    models = [model_of(api, input=["text", "image"], compat=compat), model_of(api)]
    encoder, model, messages = BodyEncoder(), models[0], []
    for step in data.draw(st.lists(st.integers(0, len(pool) + 2), min_size=8, max_size=25)):
        if step < len(pool):
            messages.append(pool[step])
        elif step == len(pool):
            del messages[:2]  # As after a compaction.
        elif step == len(pool) + 1:
            del messages[-3:]  # As after a move in the tree.
        else:
            model = models[model is models[0]]
        body = encode(encoder, model, messages)
        assert body == encode(BodyEncoder(), model, messages)
        assert json.loads(body)


def test_a_turn_encodes_only_its_newest_messages(api, monkeypatch):
    kind, encoded = load_api(api), []
    original = kind.user
    monkeypatch.setattr(kind, "user", lambda self, c: encoded.append(c) or original(self, c))
    encoder, model = BodyEncoder(), model_of(api)
    messages = [UserMessage(content=f"turn {n}") for n in range(500)]
    encode(encoder, model, messages)
    encoded.clear()
    body = encode(encoder, model, [*messages, UserMessage(content="one more")])
    assert len(encoded) == 3
    assert body.count(b"turn ") == 500


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "Your input exceeds the context window of this model.", "overflow"),
        (400, "request (3018 tokens) exceeds the available context size (1024 tokens)", "overflow"),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 32000", "overflow"),
        (400, "This endpoint's maximum context length is 8192 tokens.", "overflow"),
        (400, "This model's maximum prompt length is 131072 but the request has more", "overflow"),
        (400, "Input is too long for requested model.", "overflow"),
        (500, "prompt too long; exceeded max context length by 12 tokens", "overflow"),
        (413, "", "overflow"),
        (413, "Request too large for model on tokens per minute (TPM)", "overflow"),
        (429, "Too many tokens; please reduce the length of the messages", "transient"),
        (429, "You exceeded your current quota (insufficient_quota)", "fatal"),
        (529, "Overloaded", "transient"),
        (408, "", "transient"),
        (400, "max_tokens must be positive", "fatal"),
        (404, "no such model", "fatal"),
        (307, "", "fatal"),
    ],
)
def test_kinds_of_failure(status, message, kind):
    failure = http_failure(status, {}, json.dumps({"error": {"message": message}}).encode())
    assert failure.kind == kind
    assert message in str(failure)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "1.5"}, b"", 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, b"", 0.25),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:00 GMT"}, b"", 0),
        ({}, b'[{"error": {"details": [{"retryDelay": "34s"}]}}]', 34),
        ({"retry-after": "soon"}, b"<html>\xff", None),
        ({"retry-after": "nan"}, b"", None),
    ],
)
def test_retry_after(headers, body, seconds):
    assert http_failure(429, headers, body).retry_after == seconds


def test_retry_after_as_a_date():
    headers = {"retry-after": formatdate(time.time() + 1000, usegmt=True)}
    assert 900 < http_failure(503, headers, b"").retry_after <= 1000
