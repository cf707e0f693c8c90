"""Puts tool calls together from Chat Completions deltas.

By the format, a call's first piece has its index, id and name, and the rest have the index and
more of the arguments. Real servers omit, repeat or vary each of those.
"""

from pinfold.core.messages import Json
from pinfold.core.providers.answer import AnswerBuilder, OpenCall, parse_arguments


class CallAssembler:
    def __init__(self, answer: AnswerBuilder) -> None:
        self._answer = answer
        self._by_index: dict[object, OpenCall] = {}
        self._by_id: dict[object, OpenCall] = {}

    def take(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, call_id = piece.get("index"), str(piece.get("id") or "")
        name, arguments = function.get("name") or "", function.get("arguments")
        call = self._candidate(index, call_id, name)
        if call is None or self._starts_another(call, index, call_id, name, arguments):
            call = self._answer.start_call(call_id, name)
        elif name not in call.block.name:
            call.block.name = name if name.startswith(call.block.name) else call.block.name + name
        self._by_index[index] = call
        if call_id:
            self._by_id[call_id] = call
        if google := (piece.get("extra_content") or {}).get("google"):
            call.block.thought_signature = google.get("thought_signature")
        self._answer.add_arguments(call, arguments)

    def drop_repeats(self) -> None:
        """Mend arguments that came after an empty `{}`, twice over, or whole in every piece."""
        for call in self._answer.open_calls:
            if len(call.pieces) > 1 and not call.is_whole():
                *earlier, last = call.pieces
                growing = last.startswith("{") and all(map(last.startswith, earlier))
                if growing or last == "".join(earlier):
                    call.pieces = [last]
                elif earlier[0] == "{}":
                    del call.pieces[0]
                elif last == "{}":
                    call.pieces = earlier

    def _candidate(self, index: object, call_id: str, name: str) -> OpenCall | None:
        latest = self._answer.open_calls[-1] if self._answer.open_calls else None
        if index is None:
            return self._by_id.get(call_id, latest)
        if name:
            return self._by_index.get(index)
        if index in self._by_index:
            known = self._by_id.get(call_id)
            # The id tells apart calls that share an index, and the index those that share an id.
            at_index = self._by_index[index]
            return known if known and known not in self._by_index.values() else at_index
        return self._by_id.get(call_id) if call_id else latest

    def _starts_another(
        self, call: OpenCall, index: object, call_id: str, name: str, arguments: object
    ) -> bool:
        named_again = bool(name and call.block.name)
        if call_id and call_id not in self._by_id:
            return call.is_whole() or (named_again and not call.pieces)
        if not (named_again and call.is_whole()):
            return False
        if name != call.block.name:
            return True
        if not call_id:
            return index is None or bool(arguments)
        # With the same id and name, only other arguments show that this is not said again.
        given = parse_arguments(arguments)[0] if isinstance(arguments, str) else arguments
        before = parse_arguments("".join(call.pieces))[0]
        return bool(given and before) and given != before
