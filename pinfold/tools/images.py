"""Makes an image fit for a model. This runs on the host, so the image is treated as hostile."""

import asyncio
import re
from base64 import b64encode

from pinfold.core.messages import Image
from pinfold.core.tool import ToolError

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "image/bmp": rb"(?s)BM.{13}\0\0\0",
}


def image_type(head: bytes) -> str | None:
    """The MIME type, from the content: a file's name says nothing for certain."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head)), None)


async def prepare_image(data: bytes, name: str, *, resize: bool) -> tuple[Image, str]:
    """The image as a provider accepts it, and a note on what it is and what was done to it."""
    return await asyncio.to_thread(_prepare, data, name, resize)


def _prepare(data: bytes, name: str, resize: bool) -> tuple[Image, str]:
    from pinfold.tools.pixels import fit

    try:
        data, mime_type, note = fit(data, image_type(data) or "", resize)
    except Exception as error:  # Pillow's decoders fail in many ways on a damaged file.
        raise ToolError(f"Cannot show the image {name}: {error}") from None
    return Image(data=b64encode(data).decode(), mime_type=mime_type), note
