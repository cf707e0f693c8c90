"""`settings.json`: Pi's keys and ours. Keys that Pinfold has no use for are left alone."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat
from pydantic.alias_generators import to_camel

from pinfold import jsonfile
from pinfold.core.compaction.settings import CompactionSettings
from pinfold.core.messages import Json, Record
from pinfold.core.model import ThinkingLevel
from pinfold.core.queues import QueueMode
from pinfold.core.retry import RetrySettings
from pinfold.isolation import Policy

if TYPE_CHECKING:
    from pinfold.isolation.checkpoints.scope import Limits

# A project chooses neither its boundary nor its own trust, however much it is trusted.
_USERS_ALONE = ("defaultProjectTrust", "sandbox", "runtime", "policy", "checkpoints")


class ImageSettings(Record):
    auto_resize: bool = True
    block_images: bool = False


class CodemodeSettings(Record):
    mode: Literal["on", "only"] = "on"
    engine: str | None = None
    """The path of another copy of the QuickJS engine."""
    memory_mb: int | None = Field(default=None, ge=4, le=4095)
    compute_seconds: PositiveFloat | None = None


class CheckpointSettings(Record):
    enabled: bool = True
    max_file_mb: PositiveFloat = 100
    max_workspace_gb: PositiveFloat = 20
    max_history_gb: PositiveFloat = 2
    max_days: PositiveFloat = 30

    @property
    def limits(self) -> "Limits":
        from pinfold.isolation.checkpoints.scope import Limits

        return Limits(
            file_bytes=int(self.max_file_mb * 2**20),
            workspace_bytes=int(self.max_workspace_gb * 2**30),
            history_bytes=int(self.max_history_gb * 2**30),
            days=self.max_days,
        )


class Settings(Record):
    default_provider: str | None = None
    default_model: str | None = None
    default_thinking_level: ThinkingLevel = "medium"
    enabled_models: list[str] | None = None
    default_tools: list[str] | None = None
    steering_mode: QueueMode = "one-at-a-time"
    follow_up_mode: QueueMode = "one-at-a-time"
    http_idle_timeout_ms: NonNegativeInt | Literal["disabled"] = 300_000
    session_dir: str | None = None
    extensions: list[str] | None = None
    skills: list[str] | None = None
    prompts: list[str] | None = None
    themes: list[str] | None = None
    packages: list[Any] | None = None
    enable_skill_commands: bool = True
    shell_path: str | None = None
    shell_command_prefix: str | None = None
    codemode: CodemodeSettings = Field(default_factory=CodemodeSettings)
    compaction: CompactionSettings = Field(default_factory=CompactionSettings)
    retry: RetrySettings = Field(default_factory=RetrySettings)
    images: ImageSettings = Field(default_factory=ImageSettings)

    default_project_trust: Literal["ask", "always", "never"] = "ask"
    sandbox: str = "auto"
    image: str | None = None
    runtime: str | None = None
    policy: Policy = Field(default_factory=Policy)
    checkpoints: CheckpointSettings = Field(default_factory=CheckpointSettings)


def user_settings(agent_dir: Path) -> Settings:
    return jsonfile.load(Settings, agent_dir / "settings.json")


def with_project(user: Settings, project: Json, source: Path) -> Settings:
    """A trusted project's settings over the user's. Objects merge key by key."""
    own = {key: value for key, value in project.items() if to_camel(key) not in _USERS_ALONE}
    tools = jsonfile.validate(Settings, own, source).default_tools
    if tools and all(name.startswith(("+", "-")) for name in tools):
        own["defaultTools"] = [*(user.default_tools or ()), *tools]
    merged = _merged(user.model_dump(exclude_unset=True), own)
    return jsonfile.validate(Settings, merged, source)


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return over
