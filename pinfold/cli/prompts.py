"""Turns the command line's words, `@file`s and piped input into prompts."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pinfold.core.messages import Image
from pinfold.core.tool import ToolError
from pinfold.errors import SetupError
from pinfold.harness import files, instructions
from pinfold.isolation import Plan
from pinfold.tools.images import image_type, prepare_image

MAX_FILE_BYTES = 32 << 20


class Prompt(NamedTuple):
    text: str
    images: Sequence[Image] = ()


async def build_prompts(
    words: Sequence[str], piped: str, plan: Plan, resize: bool, expand: Callable[[str], str]
) -> list[Prompt]:
    """One prompt for each message. The piped input and the files go before the first."""
    messages = [word for word in words if word.strip() and not _names_file(word)]
    attached = [await _attach(word[1:], plan, resize) for word in words if _names_file(word)]
    texts = [piped.rstrip(), *(file.text for file in attached)]
    # Behind other text, a skill's or a template's name would no longer be taken for one.
    texts += map(expand, messages[:1]) if any(texts) else messages[:1]
    images = [image for file in attached for image in file.images]
    return [Prompt("\n\n".join(filter(None, texts)), images), *map(Prompt, messages[1:])]


def text_or_file(value: str, cwd: Path, workspace: Path) -> str:
    """The text of the file that `value` names; else `value` itself.

    A misspelt file's name is refused, since the model would get it in place of its instructions.
    """
    path = cwd / os.path.expanduser(value)
    looks_like_path = re.fullmatch(r"(~|\.\.?)/\S+|\S+\.(md|txt)", value, re.I)
    if not (looks_like_path or (value and os.path.lexists(path))):
        return value
    try:
        return files.read_text(path, workspace, instructions.MAX_BYTES, pipes=True).strip()
    except OSError as error:
        raise SetupError(f"Cannot use {value} in the system prompt. {error.strerror}.") from None


def _names_file(word: str) -> bool:
    return word.startswith("@") and len(word) > 1


async def _attach(name: str, plan: Plan, resize: bool) -> Prompt:
    path = plan.cwd / os.path.expanduser(name)
    try:
        files.refuse_hidden(path, plan)
        content = files.read_bytes(path, plan.workspace, MAX_FILE_BYTES, pipes=True)
        if image_type(content):
            image, note = await prepare_image(content, name, resize=resize)
            return Prompt(f'<file name="{path}">{note}</file>', [image])
        text = files.decode(content).removesuffix("\n")
    except OSError as error:
        raise SetupError(f"Cannot attach @{name}. {error.strerror}.") from None
    except ToolError as error:
        raise SetupError(str(error)) from None
    if "\0" in text:
        raise SetupError(f"Cannot attach @{name}. It is neither an image nor UTF-8 text.")
    return Prompt(f'<file name="{path}">\n{text}\n</file>')
