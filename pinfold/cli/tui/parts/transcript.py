"""The conversation as blocks, and which of their lines have gone to the scrollback."""

from collections.abc import Sequence

from pinfold.cli.tui.parts.theme import Look


class Block:
    """Subclasses write `draw`. One that changes is made with `is_done = False`."""

    is_done = True
    starts_turn = False
    _drawn: tuple[Look, list[str]] | None = None

    def draw(self, look: Look) -> list[str]:
        raise NotImplementedError

    def settled(self, look: Look) -> Sequence[str]:
        """The lines that will not change. For one look, each call only adds to the last."""
        if not self.is_done:
            return []
        if not (self._drawn and self._drawn[0] == look):
            self._drawn = (look, self.draw(look))
        return self._drawn[1]

    def unsettled(self, look: Look) -> Sequence[str]:
        return [] if self.is_done else self.draw(look)


class Transcript:
    """Each block that has lines is followed by a blank one."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._next = 0
        """The first block of which not all was taken."""
        self._taken = 0
        """How many of its lines were."""
        self._passed_over: set[int] = set()

    def add(self, block: Block) -> None:
        self.blocks.append(block)

    def add_history(self, blocks: Sequence[Block], look: Look, most: int, gap: Block) -> None:
        """Add finished blocks. `take` gives about `most` lines of them, after `gap` if not all."""
        first, size = len(blocks), 0
        while first and size < most:
            first -= 1
            size += len(blocks[first].settled(look)) + 1
        self.blocks += [gap] * bool(first)
        self._passed_over.update(range(len(self.blocks), len(self.blocks) + first))
        self.blocks += blocks

    def take(self, look: Look) -> list[str]:
        """The lines that have settled since the last call."""
        lines: list[str] = []
        while self._next < len(self.blocks):
            block = self.blocks[self._next]
            settled = [] if self._next in self._passed_over else block.settled(look)
            lines += settled[self._taken :]
            if not block.is_done:
                self._taken = len(settled)
                break
            lines += [""] * bool(settled)
            self._next, self._taken = self._next + 1, 0
        return lines

    def live(self, look: Look, most: int) -> list[str]:
        """The last of the lines that `take` has not given."""
        lines: list[str] = []
        for number in reversed(range(self._next, len(self.blocks))):
            block = self.blocks[number]
            settled = block.settled(look)
            taken = self._taken if number == self._next else 0
            own = [*settled[max(taken, len(settled) - most) :], *block.unsettled(look)]
            lines[:0] = [*own, ""] if own or taken else []
            if len(lines) >= most:
                break
        return lines[-most:] if most > 0 else []

    def again(self, look: Look, most: int, *, whole_turn: bool = False) -> list[str]:
        """The last of the lines that `take` has given, drawn anew. Only those are drawn."""
        pieces: list[Sequence[str]] = []
        if self._taken:
            pieces.append(self.blocks[self._next].settled(look))
            self._taken = len(pieces[0])
        size = self._taken
        for number in reversed(range(self._next)):
            if size >= most and not whole_turn:
                break
            block = self.blocks[number]
            if settled := block.settled(look):
                pieces += [[""], settled]
                size += len(settled) + 1
            if whole_turn:
                most, whole_turn = max(most, size), not block.starts_turn
        lines: list[str] = []
        for piece in reversed(pieces):
            lines += piece[-most:]
        return lines[-most:] if most > 0 else []
