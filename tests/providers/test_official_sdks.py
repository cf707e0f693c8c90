"""No vendor answers here, so their own SDKs stand in as the judges of both directions.

Our requests must fit the SDKs' request types, with no unknown key. The scripted model's events,
on which the parsers are tested, must fit their event types, and their clients must read from
those events what we read.
"""

import json
from collections.abc import Iterable, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin

import anthropic
import openai
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google import genai
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter
from typing_extensions import get_type_hints, is_typeddict

from pinfold.core.messages import Text
from pinfold.testing import ModelRequest, call, say, think
from pinfold.testing.wire import WIRES
from tests.providers.support import COMPLETIONS, GOOGLE, MESSAGES, PICTURE, RESPONSES

CALLS = say("On it.") + call("bash", command="ls") + call("bash", command="pwd")
REPLY = (think("Plan.") + CALLS).in_pieces(4).using(input=10, output=5, cache_read=20)
ARGUMENTS = [{"command": "ls"}, {"command": "pwd"}]
HELLO = [{"role": "user", "content": "hello"}]


def fits(value, shape):
    """Unlike pydantic, this refuses unknown keys and looks inside an `Iterable` at once."""
    origin, inner = get_origin(shape), get_args(shape)
    if origin in (Required, Annotated):
        return fits(value, inner[0])
    if origin in (Union, UnionType):
        return any(fits(value, choice) for choice in inner)
    if origin is Literal:
        return value in inner
    if is_typeddict(shape):
        fields = get_type_hints(shape, include_extras=True)
        required = {name for name, field in fields.items() if get_origin(field) is Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(fits(item, fields[name]) for name, item in value.items())
        )
    if origin in (list, Iterable, Sequence):
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    return shape is Any or isinstance(value, origin or shape)


def check_google(body):
    types = genai.types
    assert body.keys() <= {"contents", "systemInstruction", "tools", "generationConfig"}
    for shape, values in [
        (types.Content, [*body["contents"], body["systemInstruction"]]),
        (types.Tool, body["tools"]),
        (types.GenerationConfig, [body["generationConfig"]]),
    ]:
        for value in values:
            shape.model_validate_json(json.dumps(value))  # These forbid unknown keys.


def check_request(api, body):
    if api == GOOGLE:
        check_google(body)
        return
    shape = {
        COMPLETIONS: CompletionCreateParamsStreaming,
        RESPONSES: ResponseCreateParamsStreaming,
        MESSAGES: MessageCreateParamsStreaming,
    }[api]
    assert fits(body, shape), json.dumps(body, indent=1)


@pytest.mark.filterwarnings("error::UserWarning")  # How Google's types take an unknown enum value.
@pytest.mark.parametrize(
    ("thinking", "fields"),
    [
        ("off", {}),
        ("off", {"reasoning": True}),
        ("high", {"reasoning": True}),
        (
            "minimal",
            {
                "id": "gemini-3-flash",
                "reasoning": True,
                "compat": {
                    "forceAdaptiveThinking": True,
                    "supportsStore": True,
                    "supportsDeveloperRole": True,
                    "promptCacheKeyMode": "enabled",
                },
            },
        ),
    ],
)
async def test_our_requests_fit_the_request_types(chat_with, api, thinking, fields):
    foreign = chat_with([REPLY], RESPONSES, "foreign", reasoning=True)
    await foreign.ask([Text(text="see"), PICTURE])
    # OpenAI's own server sends no reasoning through Chat Completions, so has no field for it.
    chat = chat_with([CALLS if api == COMPLETIONS else REPLY, "done", "bye"], api, **fields)
    chat.messages, chat.answer = foreign.messages, foreign.answer
    options = {"thinking": thinking, "session_id": "session-1"}
    await chat.reply_to_calls("failed", is_error=True, **options)
    await chat.reply_to_calls("a picture", PICTURE, **options)
    await chat.ask("thanks", **options)
    for request in chat.server.requests:
        check_request(api, request.json)


async def test_the_judges_refuse_a_wrong_request(chat_with, api):
    chat = chat_with(["ok"], api)
    await chat.ask()
    chat.sent.messages[-1]["colour"] = "red"
    with pytest.raises((AssertionError, ValueError)):
        check_request(api, chat.sent.json)


@pytest.mark.parametrize("reply", [REPLY, REPLY.ending("length")])
def test_scripted_events_fit_the_event_types(api, reply):
    shape = {
        COMPLETIONS: ChatCompletionChunk,
        RESPONSES: ResponseStreamEvent,
        MESSAGES: anthropic.types.RawMessageStreamEvent,
        GOOGLE: genai.types.GenerateContentResponse,
    }[api]
    adapter = TypeAdapter(shape)
    wire = WIRES[api](reply, ModelRequest(0, "/", {}, b"{}"))
    events = [event for event in (*wire.content(), *wire.ending()) if event != "[DONE]"]
    assert len([adapter.validate_json(json.dumps(event)) for event in events]) > 5


def read_with_sdk(api, url):
    """The text, the calls' arguments and the output tokens, as the vendor's client sees them."""
    if api == MESSAGES:
        client = anthropic.Anthropic(base_url=url, api_key="key")
        with client, client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
            message = stream.get_final_message()
        _, text, *calls = message.content
        return text.text, [block.input for block in calls], message.usage.output_tokens
    if api == GOOGLE:
        options = {"base_url": url.removesuffix("/v1beta"), "api_version": "v1beta"}
        with genai.Client(vertexai=False, api_key="key", http_options=options) as client:
            chunks = list(client.models.generate_content_stream(model="scripted", contents="hello"))
        parts = [part for chunk in chunks for part in chunk.parts if not part.thought]
        return (
            "".join(part.text or "" for part in parts),
            [part.function_call.args for part in parts if part.function_call],
            chunks[-1].usage_metadata.candidates_token_count,
        )
    with openai.OpenAI(base_url=url, api_key="key") as client:
        if api == RESPONSES:
            with client.responses.stream(model="m", input="hello") as stream:
                response = stream.get_final_response()
            calls = [json.loads(item.arguments) for item in response.output[2:]]
            return response.output_text, calls, response.usage.output_tokens
        with client.chat.completions.stream(model="m", messages=HELLO) as stream:
            completion = stream.get_final_completion()
        message = completion.choices[0].message
        calls = [json.loads(item.function.arguments) for item in message.tool_calls]
        return message.content, calls, completion.usage.completion_tokens


async def test_their_clients_read_what_we_read_and_ask_where_we_ask(chat_with, api):
    chat = chat_with([REPLY, REPLY], api)
    answer = await chat.ask()
    calls = [block.arguments for block in answer.tool_calls]
    ours = answer.content[1].text, calls, answer.usage.output
    assert read_with_sdk(api, chat.server.base_url) == ours == ("On it.", ARGUMENTS, 5)

    from_us, from_them = chat.server.requests
    assert from_us.path == from_them.path
    (key_header,) = (name for name, value in from_us.headers.items() if "scripted-key" in value)
    # Anthropic takes a key in either header. We use the one that its imitators know too.
    theirs = "authorization" if api == MESSAGES else key_header
    assert from_them.headers[theirs].endswith("key")
    assert ("anthropic-version" in from_us.headers) == ("anthropic-version" in from_them.headers)
