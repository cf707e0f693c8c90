"""What commands and file tools may touch. One model, which every backend enforces."""

from pydantic import BaseModel, ByteSize, ConfigDict, PositiveFloat, PositiveInt
from pydantic.alias_generators import to_camel


class Policy(BaseModel):
    """By default: a writable workspace, no other files of the user's, no network, no secrets.

    Relative paths start at the working folder. In JSON, the keys are in camelCase.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, validate_by_name=True
    )

    read_only: bool = False
    """The workspace cannot be changed."""
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    """Names of the host's variables that commands get."""
    allow_net: tuple[str, ...] = ()
    """`HOST[:PORT]`, `*.HOST[:PORT]`, or `*` for any public host."""
    publish: tuple[str, ...] = ()
    """`[HOST_PORT:]PORT`: ports in the sandbox to offer on the host's loopback."""
    ignore_scripts: bool = False
    """Package managers run no install scripts."""
    allow_builds: tuple[str, ...] = ()
    """Packages whose install scripts run all the same."""
    min_release_age: PositiveInt | None = None
    """Days for which a release must have been out before it is installed."""
    memory: ByteSize | None = None
    cpus: PositiveFloat | None = None
    processes: PositiveInt | None = None
    """For these three, None means the backend's default, and a number must be enforced."""
    timeout: PositiveFloat | None = None
    """Seconds that any one command may take, whatever its caller asks for."""
    output: ByteSize = ByteSize(256 * 2**20)
    """The most output that is kept of one command."""
