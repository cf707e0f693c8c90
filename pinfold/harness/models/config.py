"""The shapes of models.json and auth.json. Pi reads the same files, so unknown keys are fine."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from pinfold import jsonfile
from pinfold.core.messages import Json, Record
from pinfold.errors import SetupError


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("not a name that HTTP allows for a header")
    return name


HeaderName = Annotated[str, AfterValidator(_header_name)]


class ProviderEntry(Record):
    base_url: str | None = None
    api: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    auth_header: bool = False
    headers: dict[HeaderName, str] = Field(default_factory=dict, repr=False)
    compat: Json = Field(default_factory=dict)
    models: list[Json] = Field(default=[], repr=False)
    """Each is checked as a `Model` once the provider's and the built-in fields have joined it."""
    model_overrides: dict[str, Json] = Field(default_factory=dict, repr=False)


class Credential(Record):
    type: str = "api_key"
    key: str | None = Field(default=None, repr=False)
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    """Variables for this provider alone, which win over the process's."""


def read_providers(path: Path) -> dict[str, ProviderEntry]:
    data = jsonfile.read(path, relaxed=True)
    providers = data.get("providers", {})
    if not isinstance(providers, dict) or (data.keys() - {"$schema"} and "providers" not in data):
        raise SetupError(f'{path} must have the form {{"providers": {{"NAME": {{...}}}}}}.')
    return {name: provider_entry(name, fields, path) for name, fields in providers.items()}


def provider_entry(name: str, fields: object, source: Path | str) -> ProviderEntry:
    entry = jsonfile.validate(ProviderEntry, fields, source, f"providers.{name}")
    for index, model in enumerate(entry.models):
        if not (isinstance(model.get("id"), str) and model["id"]):
            raise SetupError(f"{source}: providers.{name}.models.{index}.id: must be a string")
    return entry


def read_credentials(path: Path) -> dict[str, Credential]:
    return {
        name: jsonfile.validate(Credential, fields, path, name)
        for name, fields in jsonfile.read(path).items()
        if name != "$schema"
    }
