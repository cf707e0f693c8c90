import io
import random
import struct
import zlib
from base64 import b64decode

import pytest
from PIL import Image

from pinfold.core.messages import text_of
from pinfold.tools import ToolOptions
from tests.tools.support import open_kit


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


async def view(kit, workspace, data):
    (workspace / "picture").write_bytes(data)
    result = await kit.call("read", path="picture")
    assert not result.is_error, text_of(result.content)
    note, block = result.content
    image = Image.open(io.BytesIO(b64decode(block.data)))
    assert block.mime_type == Image.MIME[image.format]
    return note.text, image, b64decode(block.data)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
async def test_a_small_image_is_untouched_and_a_large_one_shrunk(kit, workspace, kind):
    small = saved(Image.new("RGB", (30, 20), "red"), kind)
    note, _, sent = await view(kit, workspace, small)
    assert sent == small and "30x20" in note
    note, image, _ = await view(kit, workspace, saved(Image.new("RGB", (4000, 100), "red"), kind))
    assert image.size == (2000, 50) and "4000x100" in note and "by 2.00" in note
    assert image.convert("RGB").getpixel((5, 5))[0] > 240


async def test_what_providers_refuse_is_converted(kit, workspace):
    _, image, _ = await view(kit, workspace, saved(Image.new("RGB", (3, 2), "blue"), "BMP"))
    assert (image.format, image.getpixel((0, 0))) == ("PNG", (0, 0, 255))
    red, blue = (Image.new("RGB", (3, 2), colour) for colour in ("red", "blue"))
    note, image, _ = await view(
        kit, workspace, saved(red, "GIF", save_all=True, append_images=[blue])
    )
    assert (image.format, image.getpixel((0, 0))) == ("PNG", (255, 0, 0)) and "first frame" in note


async def test_a_heavy_image_is_made_light(kit, workspace):
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(1).randbytes(1200 * 1200 * 3))
    _, _, sent = await view(kit, workspace, saved(noise, "PNG", compress_level=0))
    assert len(sent) * 4 / 3 < 5_000_000


async def test_shrinking_keeps_orientation_transparency_and_grey(kit, workspace):
    exif = Image.Exif()
    exif[0x0112] = 6
    _, image, _ = await view(
        kit, workspace, saved(Image.new("RGB", (4000, 100)), "JPEG", exif=exif)
    )
    assert image.size == (50, 2000)
    _, image, _ = await view(kit, workspace, saved(Image.new("RGBA", (4000, 1)), "PNG"))
    assert image.getpixel((0, 0))[3] == 0
    _, image, _ = await view(kit, workspace, saved(Image.new("I;16", (4000, 2), 0x8000), "PNG"))
    assert image.getpixel((0, 0)) == (128, 128, 128)


async def test_resizing_can_be_turned_off(workspace):
    data = saved(Image.new("RGB", (4000, 100)), "PNG")
    async with open_kit(workspace, options=ToolOptions(resize_images=False)) as kit:
        assert (await view(kit, workspace, data))[2] == data


async def test_a_bad_checksum_costs_a_png_only_its_optional_chunk(kit, workspace):
    png = saved(Image.new("RGB", (3, 2), "red"), "PNG", dpi=(72, 72))
    damaged = png[:33] + b"\0\0\0\3tEXta\0b" + b"\0" * 4 + png[33:]
    assert (await view(kit, workspace, damaged))[2] == png
    (workspace / "a.png").write_bytes(png[:29] + b"\0" * 4 + png[33:])
    assert "IHDR" in await kit.error("read", path="a.png")


async def test_bombs_damage_and_other_formats_are_refused(kit, workspace):
    png = saved(Image.effect_noise((64, 64), 50), "PNG")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + png[24:29]
    bomb = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    gif = saved(Image.new("P", (2, 2)), "GIF")
    for data, cause in [
        (bomb, "60000x60000 pixels, over the limit"),
        (gif[:6] + b"\xff\xff\xff\xff" + gif[10:], "over the limit"),
        (png[: len(png) // 2], "truncated"),
        (saved(Image.new("RGB", (2, 2)), "TIFF"), "binary"),
    ]:
        (workspace / "a.png").write_bytes(data)
        assert cause in await kit.error("read", path="a.png")


@pytest.mark.parametrize("text", ["BMW makes cars, and more\n", "GIF89a is a format\n", "<svg/>"])
async def test_text_is_text_whatever_its_name_or_start(kit, workspace, text):
    (workspace / "a.png").write_text(text)
    assert await kit.text("read", path="a.png") == text


async def test_a_script_shows_an_image_that_it_read(kit, workspace):
    (workspace / "a.png").write_bytes(saved(Image.new("RGB", (3, 2)), "PNG"))
    result = await kit.call(
        "codemode",
        code="""
        const block = await tools.read({path: "a.png"});
        text(block.note); image(block); image({...block, data: block.data.slice(0, 40)});
        """,
    )
    assert [block.type for block in result.content] == ["text", "text", "image", "text"]
    assert result.content[1].text == "a.png: image/png, 3x2."
    assert "Cannot show the image number 2" in result.content[3].text
    many = await kit.call(
        "codemode",
        code='const b = await tools.read({path: "a.png"}); for (let i = 0; i < 30; i++) image(b)',
    )
    assert sum(block.type == "image" for block in many.content) == 20
    assert "first 20 of 30" in text_of(many.content)
