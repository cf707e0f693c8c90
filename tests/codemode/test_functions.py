"""Globals and late tools that the host supplies."""

from pinfold.codemode import Codemode, LateTools


async def echo(arguments):
    return arguments or None


async def test_functions_take_several_arguments_and_may_be_shadowed():
    codemode = Codemode({"tool": echo}, functions={"one": echo, "db.a": echo, "db.b": echo})
    result = await codemode.run("return [await one(1, 2), await db.b('x'), typeof await db.a()]")
    assert result.value == [[1, 2], ["x"], "undefined"]
    assert [call.name for call in result.calls] == ["one", "db.b", "db.a"]
    assert (await codemode.run("const one = 1; return one")).value == 1
    assert (await Codemode().run("return typeof one")).value == "undefined"


async def test_only_unknown_names_with_the_prefix_are_late():
    async def late(name, arguments):
        return [name, arguments]

    codemode = Codemode({"ext_known": echo}, late_tools=LateTools("ext", late))
    result = await codemode.run("return [await tools.EXT_new({n: 1}), await tools.ext_known([2])]")
    assert result.value == [["EXT_new", {"n": 1}], [2]]
    assert (result.calls[0].name, result.calls[0].args) == ("EXT_new", {"n": 1})
    assert "no tool named" in (await codemode.run("tools.other()")).error.message
