"""A script's result as the model reads it."""

import json
from base64 import b64decode
from collections import Counter

from pinfold.codemode import ImageOutput, Result, TextOutput
from pinfold.core.messages import Content, Text
from pinfold.core.tool import ToolError, printable
from pinfold.tools.capture import plain
from pinfold.tools.images import prepare_image
from pinfold.tools.spill import SpillFile, SpillFolder

DEFAULT_OUTPUT_TOKENS = 10_000
CHARS_PER_TOKEN = 4
MAX_IMAGES = 20
_MAX_ERROR_CHARS = 8000


async def render(
    result: Result, spills: SpillFolder, resize_images: bool
) -> tuple[list[Content], str | None]:
    """The content, and the path of the full output if that had to be cut."""
    outcome = "completed" if result.ok else "failed"
    header = f"Script {outcome}\nWall time {result.wall_seconds:.1f} seconds\nOutput:\n"
    items = _items(result)
    tokens = DEFAULT_OUTPUT_TOKENS if result.max_output_tokens is None else result.max_output_tokens
    whole = "\n".join(item for item in items if isinstance(item, str))
    spill = SpillFile(spills, "codemode")
    if len(whole) > tokens * CHARS_PER_TOKEN:
        await spill.append(whole.encode())
        await spill.finish()
        images = [item for item in items if isinstance(item, ImageOutput)]
        items = [without_middle(whole, tokens * CHARS_PER_TOKEN, spill.hint), *images]
    # However little output was asked for, the model must learn what went wrong.
    items += _remarks(result)
    return [Text(text=header), *await as_blocks(items, resize_images)], spill.path


def _items(result: Result) -> list[str | ImageOutput]:
    """Text and images in their order, then the returned value, then the console."""
    output = [item for item in result.output if isinstance(item, ImageOutput) or not item.console]
    if result.has_value:
        value = result.value
        as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
        output.append(TextOutput(value if isinstance(value, str) else as_json(value)))
    total = sum(isinstance(item, TextOutput) for item in output)
    items: list[str | ImageOutput] = []
    number = 0
    for item in output:
        if isinstance(item, TextOutput):
            number += 1
            items.append(f"==> text {number}/{total} <==\n" * (total > 1) + _plain(item.text))
        else:
            items.append(item)
    if logged := [i.text for i in result.output if isinstance(i, TextOutput) and i.console]:
        items.append(_plain("\n".join(["<console_output>", *logged, "</console_output>"])))
    return items


def _plain(text: str) -> str:
    """Scripts get commands' output raw, and often print it."""
    return printable(plain(text.encode(errors="surrogatepass")).decode(errors="surrogatepass"))


def _remarks(result: Result) -> list[str]:
    if result.error is None:
        return [f"[{result.warning}]"] if result.warning else []
    error = _plain(result.error.stack or result.error.message)
    if len(error) > _MAX_ERROR_CHARS:
        error = without_middle(error, _MAX_ERROR_CHARS, "")
    made = Counter(f"{call.name} ({call.status})" for call in result.calls)
    listed = ", ".join(call if count == 1 else f"{count} x {call}" for call, count in made.items())
    effects = f"\n\nCalls that were made, whose effects remain: {listed}" if made else ""
    return [f"Script error:\n{error}{effects}"]


def without_middle(text: str, keep: int, hint: str) -> str:
    notice = f"{len(text) - keep:,} characters are left out here. {hint}".rstrip()
    return f"{text[: keep // 2]}\n[{notice}]\n{text[len(text) - (keep - keep // 2) :]}"


async def as_blocks(items: list[str | ImageOutput], resize_images: bool) -> list[Content]:
    """Neighbouring texts become one block."""
    blocks: list[Content] = []
    texts: list[str] = []
    images = 0

    def end_text() -> None:
        if text := "\n".join(texts):
            blocks.append(Text(text=text))
        texts.clear()

    for item in items:
        if isinstance(item, str):
            texts.append(item)
        elif (images := images + 1) <= MAX_IMAGES:
            try:
                image, _ = await prepare_image(
                    b64decode(f"{item.data}=="), f"number {images}", resize=resize_images
                )
            except (ToolError, ValueError) as error:
                texts.append(f"[{error}]")
            else:
                end_text()
                blocks.append(image)
    if images > MAX_IMAGES:
        texts.append(f"[Only the first {MAX_IMAGES} of {images} images are shown.]")
    end_text()
    return blocks
