import asyncio

from pinfold.codemode import Codemode, Limits


async def echo(args):
    return args


async def boom(args):
    raise ValueError("it broke")


async def hang(args):
    await asyncio.Event().wait()


TOOLS = {"echo": echo, "boom": boom, "hang": hang}


async def run(source, tools=TOOLS, *, store=None, abort=None, **limits):
    return await Codemode(tools, limits=Limits(**limits)).run(source, store=store, abort=abort)


async def value_of(source, tools=TOOLS, **options):
    result = await run(source, tools, **options)
    assert result.ok, result.error
    return result.value


async def error_of(source, tools=TOOLS, **options):
    result = await run(source, tools, **options)
    assert not result.ok, result.value
    return result.error


def texts(result):
    return [item.text for item in result.output]


def giving(value):
    async def tool(args):
        return value

    return tool
