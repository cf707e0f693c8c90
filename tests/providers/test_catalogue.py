"""Which models there are, and which one a name means."""

import json
import re
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers as priced_providers

from pinfold.errors import SetupError
from pinfold.harness.models.families import FAMILIES, family_of
from pinfold.harness.models.prices import PriceList
from pinfold.harness.models.providers import ROWS
from pinfold.locations import bundled
from pinfold.testing import say
from tests.providers.support import COMPLETIONS, MESSAGES, Chat, write_providers

LOCAL = {
    "baseUrl": "http://localhost:1/v1",
    "api": COMPLETIONS,
    "models": [{"id": "qwen3:8b"}, {"id": "org/coder-2.5"}, {"id": "org/coder-10"}],
}
SETTINGS = {
    "AZURE_OPENAI_RESOURCE_NAME": "mine",
    "CLOUDFLARE_ACCOUNT_ID": "account",
    "CLOUDFLARE_GATEWAY_ID": "gateway",
}


@pytest.mark.parametrize("name", ROWS)
async def test_one_key_variable_is_enough_to_start(agent_dir, open_models, serve, name):
    row = ROWS[name]
    environ = SETTINGS | {row.key_variable: "the-key-1"}
    spec = f"{name}/{row.default_model or 'local'}"
    model, _ = open_models(environ).choose(spec)
    if row.key_variable:
        first = next(other for other in ROWS if ROWS[other].key_variable == row.key_variable)
        assert open_models(environ).choose()[0].ref == f"{first}/{ROWS[first].default_model}"
        assert model.base_url.startswith("https://")
        assert "{" not in model.base_url

    server = serve(["hi"], model.api)
    write_providers(agent_dir, **{name: {"baseUrl": server.base_url}})
    models = open_models(environ)
    model, _ = models.choose(spec)
    assert model.base_url.startswith("http://127.0.0.1:")
    assert (await Chat(models, model).ask(thinking="medium")).stop_reason == "stop"
    assert str(server.requests[0].headers).count("the-key-1") == bool(row.key_variable)


@pytest.mark.parametrize(
    ("spec", "provider", "ref", "level"),
    [
        (None, None, "local/qwen3:8b", None),
        ("qwen3:8b", None, "local/qwen3:8b", None),
        ("local/qwen3:8b:high", None, "local/qwen3:8b", "high"),
        ("LOCAL/Qwen3:8B:OFF", None, "local/qwen3:8b", "off"),
        ("org/coder-2.5", None, "local/org/coder-2.5", None),
        ("local/org/coder-2.5", "local", "local/org/coder-2.5", None),
        ("coder", None, "local/org/coder-10", None),
        ("claude-haiku-4-5", None, "anthropic/claude-haiku-4-5", None),
        ("claude-haiku-4-5-20251001:low", None, "anthropic/claude-haiku-4-5-20251001", "low"),
        ("ollama/anything:7b", None, "ollama/anything:7b", None),
        (None, "anthropic", f"anthropic/{ROWS['anthropic'].default_model}", None),
    ],
)
async def test_names(agent_dir, open_models, spec, provider, ref, level):
    write_providers(agent_dir, local=LOCAL)
    model, chosen_level = open_models({"ANTHROPIC_API_KEY": "key"}).choose(spec, provider)
    assert (model.ref, chosen_level) == (ref, level)


async def test_the_default_in_settings_yields_only_to_a_flag(agent_dir, open_models):
    write_providers(agent_dir, local=LOCAL)
    models, default = open_models({"OPENAI_API_KEY": "key"}), ("local", "org/coder-10")
    assert models.choose(default=default)[0].id == "org/coder-10"
    assert models.choose(provider="local", default=default)[0].id == "org/coder-10"
    assert models.choose(provider="openai", default=default)[0].provider == "openai"
    assert models.choose("qwen3:8b", default=default)[0].id == "qwen3:8b"
    with pytest.raises(SetupError, match="ANTHROPIC_API_KEY"):  # Not quietly another vendor.
        models.choose(default=("anthropic", "claude-haiku-4-5"))


@pytest.mark.parametrize(
    ("spec", "provider", "words"),
    [
        ("local/qwen3:8", None, "Did you mean qwen3:8b"),
        ("qwem3:8b", None, "Did you mean qwen3:8b"),
        ("locl/qwen3:8b", None, "Did you mean local/qwen3:8b"),
        ("x", "antropic", "Did you mean anthropic"),
        ("anthropic/claude-hiaku-4-5", None, "Did you mean claude-haiku-4-5.*models.json"),
        ("claude-haiku-4-5", None, "Set ANTHROPIC_API_KEY"),
        ("azure/mine", None, "AZURE_OPENAI_BASE_URL, or AZURE_OPENAI_RESOURCE_NAME"),
        (None, "ollama", "--model ollama/NAME"),
    ],
)
async def test_a_wrong_name_gets_the_nearest(agent_dir, open_models, spec, provider, words):
    write_providers(agent_dir, local=LOCAL)
    with pytest.raises(SetupError, match=words):
        open_models({"AZURE_OPENAI_API_KEY": "key"}).choose(spec, provider)


async def test_with_nothing_set_up_there_is_advice(open_models):
    models = open_models()
    assert models.available() == []
    assert len(models.all()) > 500
    with pytest.raises(SetupError, match="No model is set up"):
        models.choose()


async def test_models_json_changes_a_built_in_provider(agent_dir, open_models):
    override = {"contextWindow": 5000, "cost": {"input": 99}, "headers": {"x-secret": "hidden"}}
    entry = {
        "baseUrl": "https://proxy.example.com",
        "compat": {"allowEmptySignature": True},
        "modelOverrides": {"claude-haiku-4-5": override, "unknown": {}},
        "models": [{"id": "claude-next"}, {"id": "painter", "type": "image", "api": "other"}],
    }
    write_providers(agent_dir, anthropic=entry)
    models = open_models()
    haiku = models.find("anthropic", "claude-haiku-4-5")
    assert (haiku.context_window, haiku.max_tokens, haiku.cost.input) == (5000, 2500, 99)
    assert haiku.cost.output > 0
    assert haiku.compat["allowEmptySignature"]
    assert "hidden" not in json.dumps(haiku.to_json())
    added = models.find("anthropic", "claude-next")
    assert (added.api, added.base_url) == (MESSAGES, "https://proxy.example.com")
    assert not models.is_ready(added)
    assert models.find("anthropic", "painter") is models.find("nobody", "x") is None


async def test_a_known_host_under_another_name_keeps_its_quirks(agent_dir, open_models):
    write_providers(agent_dir, mine=LOCAL | {"baseUrl": "https://api.deepseek.com/v1"})
    assert open_models().choose()[0].compat["thinkingFormat"] == "deepseek"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"models": [{"id": "m"}], "api": COMPLETIONS}, r"providers\.p\.models\.0\.baseUrl"),
        (LOCAL | {"models": [{"name": "m"}]}, r"providers\.p\.models\.0\.id"),
        (LOCAL | {"models": [{"id": "m", "contextWindow": "big"}]}, r"0\.contextWindow"),
        (LOCAL | {"headers": {"x": 1}}, r"providers\.p\.headers\.x"),
        (LOCAL | {"headers": {"x é": "1"}}, "HTTP allows"),
        (LOCAL | {"models": [{"id": "m", "cost": {"input": float("nan")}}]}, r"cost\.input"),
        (LOCAL | {"api": "openai"}, "speaks openai-completions"),
        (LOCAL | {"baseUrl": "localhost:8000"}, "must start with http"),
        (LOCAL | {"apiKey": "$MY_KEY"}, "Set MY_KEY"),
        ([], r"providers\.p"),
    ],
)
async def test_a_faulty_entry_is_named(agent_dir, open_models, entry, words):
    write_providers(agent_dir, p=entry)
    with pytest.raises(SetupError, match=words):
        open_models().choose()


async def test_models_json_may_have_comments_as_in_pi(agent_dir, open_models):
    text = f'// mine\r\n{{"providers": {{"p": {json.dumps(LOCAL)}, // last\r\n}},}}'
    (agent_dir / "models.json").write_text(text, encoding="utf-8-sig")
    assert open_models().choose()[0].base_url == LOCAL["baseUrl"]


@pytest.mark.parametrize(
    ("spec", "environ", "url"),
    [
        ("azure/m", {"AZURE_OPENAI_RESOURCE_NAME": "r"}, "https://r.openai.azure.com/openai/v1"),
        ("azure/m", {"AZURE_OPENAI_BASE_URL": "https://r.ai.azure.com/"},
         "https://r.ai.azure.com/openai/v1"),
        ("amazon-bedrock/anthropic.claude-x", {"AWS_REGION": "eu-west-1"},
         "https://bedrock-mantle.eu-west-1.api.aws/anthropic"),
        ("google-vertex/m", {}, "https://aiplatform.googleapis.com/v1/publishers/google"),
        ("google-vertex/m", {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "global"},
         "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google"),
        ("llama.cpp/m", {"LLAMA_BASE_URL": "http://127.0.0.1:9"}, "http://127.0.0.1:9/v1"),
    ],
)  # fmt: skip
async def test_base_urls_from_the_environment(open_models, spec, environ, url):
    assert open_models(environ).find(*spec.split("/")).base_url == url


async def test_azure_is_asked_for_the_deployment_and_priced_as_the_model(open_models, serve):
    server = serve([say("hi").using(input=1000)], "openai-responses")
    environ = {
        "AZURE_OPENAI_BASE_URL": server.base_url,
        "AZURE_OPENAI_API_KEY": "key",
        "AZURE_OPENAI_DEPLOYMENT_NAME_MAP": "other=x, gpt-4o=mine",
    }
    models = open_models(environ)
    answer = await Chat(models, models.choose("azure/gpt-4o")[0]).ask()
    assert server.requests[0].json["model"] == "mine"
    assert answer.usage.cost.total > 0


@pytest.mark.parametrize(
    ("model_id", "levels", "adaptive"),
    [
        ("claude-3-5-haiku-latest", "off", False),
        ("claude-sonnet-4-20250514", "off minimal low medium high", False),
        ("claude-haiku-4-5-20251001", "off minimal low medium high", False),
        ("claude-opus-4-6", "off low medium high max", True),
        ("claude-opus-4-8", "off low medium high xhigh max", True),
        ("claude-opus-5-5", "low medium high xhigh max", True),
    ],
)
async def test_thinking_levels_follow_the_family(open_models, model_id, levels, adaptive):
    model = open_models().find("anthropic", model_id)
    assert model.thinking_levels == levels.split()
    assert model.compat.get("forceAdaptiveThinking", False) == adaptive
    assert model.nearest_thinking("off") == levels.split()[0]
    assert model.nearest_thinking("max") == levels.split()[-1]


async def test_no_family_is_hidden_by_an_earlier_one(open_models):
    met = {family_of(model.id) for model in open_models().all()}
    assert [family.pattern for family in FAMILIES if family not in met] == []


def test_the_rows_name_real_price_lists():
    named = {row.prices for row in ROWS.values()} | {family.vendor for family in FAMILIES}
    assert named - {provider.id for provider in priced_providers} == {""}


@pytest.mark.parametrize("tokens", [1000, 900_000])
@pytest.mark.parametrize("provider", ["anthropic", "openai", "google"])
def test_our_prices_are_those_of_genai_prices(provider, tokens):
    prices = PriceList(provider)
    assert len(prices.ids) > 10
    for model_id in prices.ids:
        cost = prices.facts(model_id)["cost"]
        rates = [cost, *(t for t in cost.get("tiers", ()) if tokens > t["inputTokensAbove"])][-1]
        known = next(p for p in priced_providers if p.id == provider)
        (model,) = (model for model in known.models if model.id == model_id)
        usage = genai_prices.Usage(input_tokens=tokens, cache_read_tokens=400, output_tokens=70)
        theirs = model.get_prices(datetime.now(UTC)).calc_price(usage)["total_price"]
        ours = (tokens - 400) * rates["input"] + 400 * rates["cacheRead"] + 70 * rates["output"]
        assert ours / 1e6 == pytest.approx(float(theirs)), model_id


@pytest.mark.parametrize("damage", ["torn", "stale", "expired", "unwritable"])
def test_a_bad_price_cache_is_rebuilt_or_done_without(tmp_path, monkeypatch, damage):
    monkeypatch.setattr("pinfold.locations.cache_dir", lambda: tmp_path / "cache")
    good = PriceList("anthropic").ids
    cached = tmp_path / "cache/prices/anthropic.json"
    emptied = json.loads(cached.read_text()) | {"models": {}}
    cached.write_text(json.dumps(emptied))
    assert PriceList("anthropic").ids == []  # So the cache is what is read.
    if damage == "unwritable":
        monkeypatch.setattr("pinfold.locations.cache_dir", lambda: cached)
    else:
        changes = {"stale": {"stamp": "old"}, "expired": {"expires": 0}}
        cached.write_text(json.dumps(emptied | changes[damage]) if damage in changes else "{")
    assert PriceList("anthropic").ids == good


def test_the_manual_lists_every_provider_with_its_variable():
    manual = (bundled("docs") / "providers.md").read_text()
    listed = re.findall(
        r"^\| `([\w.-]+)`(?: \*)? \| (?:`([A-Z_]+)`|none) \| [\w ]+ \|$", manual, re.M
    )
    assert listed == [(name, row.key_variable) for name, row in ROWS.items()]
