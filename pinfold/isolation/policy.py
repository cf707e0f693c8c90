"""What commands and file tools may touch. One model, which every backend enforces."""

import re
from typing import Annotated

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
)
from pydantic.alias_generators import to_camel

DEFAULT_MEMORY = 8 * 2**30
DEFAULT_PROCESSES = 4096
MIN_MEMORY = 32 * 2**20

_Name = Annotated[str, Field(min_length=1)]
_Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Policy(BaseModel):
    """By default: a writable workspace, no other files of the user's, no network, no secrets.

    Relative paths start at the working folder. In JSON, the keys are in camelCase.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        defer_build=True,
    )

    read_only: bool = False
    """The workspace cannot be changed."""
    allow_read: tuple[_Name, ...] = ()
    allow_write: tuple[_Name, ...] = ()
    hide: tuple[_Name, ...] = ()
    pass_env: tuple[str, ...] = ()
    """Names of the host's variables that commands get."""
    allow_net: tuple[str, ...] = ()
    """`HOST[:PORT]`, `*.HOST[:PORT]`, or `*` for any public host."""
    allow_open_network: bool = False
    """A pod may start in a cluster that does not cut it off from the network."""
    publish: tuple[str, ...] = ()
    """`[HOST_PORT:]PORT`: ports in the sandbox to offer on the host's loopback."""
    ignore_scripts: bool = False
    """Package managers run no install scripts."""
    allow_builds: tuple[_Name, ...] = ()
    """Packages whose install scripts run all the same."""
    min_release_age: PositiveInt | None = None
    """Days for which a release must have been out before it is installed."""
    memory: ByteSize | None = None
    cpus: _Amount | None = None
    processes: PositiveInt | None = None
    """For these three, None means the backend's default, and a number must be enforced."""
    timeout: _Amount | None = None
    """Seconds that any one command may take, whatever its caller asks for."""
    output: ByteSize = ByteSize(256 * 2**20)
    """The most output that is kept of one command."""

    @field_validator("allow_net", "publish", mode="before")
    @classmethod
    def _ports_as_text(cls, entries: object) -> object:
        if isinstance(entries, list | tuple):
            return [str(entry) if type(entry) is int else entry for entry in entries]
        return entries

    @field_validator("allow_net", "publish")
    @classmethod
    def _parseable(cls, entries: tuple[str, ...], field: ValidationInfo) -> tuple[str, ...]:
        from pinfold.isolation.network.rules import parse_publish, parse_rule

        for entry in entries:
            (parse_rule if field.field_name == "allow_net" else parse_publish)(entry)
        return entries

    @field_validator("pass_env")
    @classmethod
    def _only_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in names):
            raise ValueError("give only the name of a variable; its value comes from the host")
        return names

    @field_validator("memory", "output", mode="before")
    @classmethod
    def _binary_units(cls, size: object) -> object:
        """`512m` means what it does to Docker."""
        if isinstance(size, str):
            return re.sub(r"(?<=[\d ])([kmgt])b?$", r"\1ib", size.strip().lower())
        return size

    @field_validator("memory")
    @classmethod
    def _enough_to_start(cls, size: ByteSize | None) -> ByteSize | None:
        if size is not None and size < MIN_MEMORY:
            raise ValueError("a sandbox needs at least 32m; write a size such as 512m or 4g")
        return size
