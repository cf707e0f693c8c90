"""All use of Pillow. It is slow to import and to run: do both off the event loop."""

import io
import threading
import zlib
from collections.abc import Callable

from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageOps,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

MAX_SIDE = 2000
MAX_PIXELS = 64_000_000
# As base64 this is 4.5 MiB, under the 5 MB that the strictest provider takes.
MAX_ENCODED_BYTES = 3456 * 1024

# `Image.open` would let the content choose among dozens of decoders.
_DECODERS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "image/png": PngImagePlugin.PngImageFile,
    "image/jpeg": JpegImagePlugin.JpegImageFile,
    "image/gif": GifImagePlugin.GifImageFile,
    "image/webp": WebPImagePlugin.WebPImageFile,
    "image/bmp": BmpImagePlugin.BmpImageFile,
}
# A script may read many images at once, and each can take hundreds of megabytes.
_ONE_AT_A_TIME = threading.Lock()


def fit(data: bytes, mime_type: str, resize: bool) -> tuple[bytes, str, str]:
    """The data to send, its MIME type, and a note. An image that is fine is left as it is."""
    if mime_type == "image/png":
        data = _without_damaged_extras(data)
    with _ONE_AT_A_TIME, _DECODERS[mime_type](io.BytesIO(data)) as image:
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise ValueError(
                f"it has {width}x{height} pixels, over the limit of {MAX_PIXELS:,}. "
                "Make a smaller copy."
            )
        animated = getattr(image, "is_animated", False)
        # A provider refuses a damaged image, and with it every later request of the session.
        image.load()
        too_large = max(image.size) > MAX_SIDE or len(data) > MAX_ENCODED_BYTES
        if not (resize and too_large) and not animated and mime_type != "image/bmp":
            return data, mime_type, f"{mime_type}, {width}x{height}."

        ImageOps.exif_transpose(image, in_place=True)
        note = f"{mime_type}, {image.width}x{image.height}."
        shown = _in_eight_bits(image)
        if resize:
            shown.thumbnail((MAX_SIDE, MAX_SIDE))
        data, shown_type = _encoded(shown, lossless=mime_type != "image/jpeg")
        while resize and len(data) > MAX_ENCODED_BYTES:
            if shown_type == "image/jpeg":
                shown.thumbnail((max(shown.size) * 3 // 4,) * 2)
            data, shown_type = _encoded(shown, lossless=False)
        if shown.size != image.size:
            scale = max(image.size) / max(shown.size)
            note += f" Shown at {shown.width}x{shown.height}: multiply positions by {scale:.2f}."
        return data, shown_type, note + " Only its first frame is shown." * animated


def _without_damaged_extras(png: bytes) -> bytes:
    """Viewers skip an ancillary chunk with a bad checksum; Pillow refuses the whole image."""
    kept, at = bytearray(png[:8]), 8
    # A chunk is its length, its name, its data and a checksum. Lower case marks it as ancillary.
    while (end := at + 12 + int.from_bytes(png[at : at + 4])) <= len(png):
        chunk, at = png[at:end], end
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]:
            kept += chunk
        if chunk[4:8] == b"IEND" or not chunk[4:8].isalpha():
            break
    return bytes(kept) + png[at:]


def _in_eight_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # `convert` would clip 16-bit grey to white.
        image = image.point(lambda level: level / 256)
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _encoded(image: Image.Image, *, lossless: bool) -> tuple[bytes, str]:
    file = io.BytesIO()
    if lossless:
        image.save(file, "PNG", compress_level=3)
        return file.getvalue(), "image/png"
    on_white = Image.new("RGB", image.size, "white")
    on_white.paste(image, mask=image if image.mode == "RGBA" else None)
    on_white.save(file, "JPEG", quality=85)
    return file.getvalue(), "image/jpeg"
