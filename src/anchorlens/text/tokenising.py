"""Tokenises so that a control token typed by a user stays text."""

import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from anchorlens.records import Span

_MARK = "\ufdd0"  # A noncharacter: Unicode sets it aside for a program's internal use.


@dataclass(frozen=True)
class Encoded:
    text: str
    ids: list[int]
    offsets: list[Span]

    def places(self, spans: Sequence[Span], shift: int = 0) -> tuple[int, ...]:
        """The tokens that overlap any of the spans, which start at character `shift`."""
        return tuple(
            place
            for place, (start, end) in enumerate(self.offsets)
            if end > shift and any(start < high + shift and end > low + shift for low, high in spans)
        )


class Encoder:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.controls: dict[int, str] = {
            token_id: token.content
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if len(token.content) > 1 and (token.special or token.content[0] in "<[")
        }
        self._control_pattern = re.compile("|".join(map(re.escape, self.controls.values())) or "(?!)")

    def as_text(self, text: str) -> str:
        """Mark the control tokens in a user's text, so that `encode` can tell them from a template's."""
        return self._control_pattern.sub(lambda found: found[0][0] + _MARK + found[0][1:], text)

    def encode(self, marked: str, *, add_start: bool = False) -> Encoded:
        text = marked.replace(_MARK, "")
        typed = {found.start() - rank for rank, found in enumerate(re.finditer(_MARK, marked))}
        encoding = self._tokenizer(
            text, add_special_tokens=add_start, return_offsets_mapping=True, verbose=False
        )
        ids: list[int] = []
        offsets: list[Span] = []
        for token, (start, end) in zip(encoding["input_ids"], encoding["offset_mapping"], strict=True):
            if token in self.controls and start == end and ids:
                continue  # An end token that the tokenizer appends would close the prompt.
            if typed and token in self.controls and not typed.isdisjoint(range(start + 1, end)):
                spelled = self._without_controls.encode(text[start:end], add_special_tokens=False)
                ids += spelled.ids
                offsets += [(start + low, start + high) for low, high in spelled.offsets]
            else:
                ids.append(token)
                offsets.append((start, end))
        return Encoded(text, ids, offsets)

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)

    def covering(self, ids: Sequence[int], text: str, span: Span) -> tuple[int, ...]:
        """The tokens that spell `span` of their decoded `text`, found without encoding it again."""
        counts = range(1, len(ids) + 1)
        first = bisect_left(counts, True, key=lambda count: len(self.decode(ids[:count])) > span[0])
        last = bisect_left(
            counts, True, key=lambda count: self.decode(ids[:count]).startswith(text[: span[1]])
        )
        return tuple(range(min(first, last), last + 1))

    @cached_property
    def _without_controls(self) -> Any:
        backend = self._tokenizer.backend_tokenizer
        return type(backend).from_str(json.dumps(json.loads(backend.to_str()) | {"added_tokens": []}))
