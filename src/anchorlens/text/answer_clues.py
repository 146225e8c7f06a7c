"""The clues that tell an answer from the other candidates in a response, and what each one weighs."""

from collections.abc import Iterator

import regex

from anchorlens.text.answer_candidates import Candidate, find_candidates, is_asked, stem
from anchorlens.text.function_words import ARTICLES, COPULAS, PREPOSITIONS, word_set
from anchorlens.text.words import Word, find_words

Clues = dict[str, float]

# Fitted by `benchmarks/span_quality.py --fit`. "who name" is a name offered for a who-question.
WEIGHTS: Clues = {
    "after a": -0.6, "after copula": 0.7, "after head": 0.1, "after head, who": 0.8, "after last word": 0.2,
    "after naming": 1.1, "after of": 0.5, "amount date": 0.1, "amount name": -1.1, "amount number": 1.1,
    "amount phrase": -1.3, "amount title": 1.3, "before a pause": 0.4, "before head": 0.6, "echo": -1.8,
    "first date": 0.2, "first name": 0.2, "first number": 0.3, "first phrase": 0.3, "first title": -0.1,
    "full name": 0.9, "heading": -1.3, "holds the head": 1.0, "in a denial": -0.4,
    "in a later clause": -0.3, "in brackets": -1.2, "kind date": -0.2, "kind name": -0.4,
    "kind number": -0.4, "kind phrase": -1.0, "kind title": 2.0, "list": 0.4, "listed": 0.6,
    "opening name": 0.7, "opening number": 0.2, "opening phrase": 0.5, "opening title": -1.0,
    "other by": -0.7, "other in": -1.3, "possessive": -0.7, "question restated before": 1.4,
    "sentence number": -0.5, "several new words, date": -0.4, "several new words, name": 0.5,
    "several new words, number": -0.3, "several new words, phrase": 0.4, "several new words, title": -0.1,
    "share new": 1.0, "tens of words before": -0.5, "what date": -0.6, "what name": 0.7,
    "what number": -1.1, "what phrase": -0.7, "what title": 1.6, "when date": 2.8, "when name": -0.7,
    "when number": -0.7, "when phrase": -1.9, "when title": 0.5, "where date": -0.8, "where in": 1.3,
    "where name": 1.9, "where number": -0.7, "where title": -0.3, "who by": 0.5, "who date": -0.6,
    "who name": 2.7, "who number": -0.8, "who phrase": -1.1, "who title": -0.2,
}  # fmt: skip

# The first pattern to match wins.
_SORTS = {
    "who": regex.compile(r"^\W*(?:\w+ )?who(?:m|se)?\b"),
    "when": regex.compile(
        r"^\W*when\b|\b(?:what|which) (?:year|date|day|month|century|decade|time)\b|\bdate\b|\bwhen\W*$"
    ),
    "amount": regex.compile(
        r"\bhow (?:many|much|long|old|far|tall|big|high|fast|deep|large|often)\b"
        r"|\b(?:what|which) (?:\w+ ){0,3}(?:number|age|percent|percentage|population|season|episode)\b"
    ),
    "where": regex.compile(r"^\W*where\b|\b(?:what|which) (?:\w+ )?(?:country|city|state|town|continent)\b"),
    "kind": regex.compile(
        r"^\W*(?:why|how)\b|\b(?:type|kind|sort|genre|sport|colou?r|occupation|profession|job|material"
        r"|substance|process|purpose|function|role|meaning|means?|causes?|happens|made of|used for)\b"
    ),
    "what": regex.compile(""),
}
_CHOICE = regex.compile(r"\bor\b")
_NAMING = word_set("called named as means include includes including titled")
_PLACING = word_set("in at from near on")
_CLAUSE_OPENERS = word_set("which who where when while although because but after")
_DENIALS = word_set("not no cannot don't can't sorry unable")


class Asked:
    """What the clues need to know of the question."""

    def __init__(self, question: str) -> None:
        lowered = question.lower()
        content = [stem(word.key) for word in find_words(question) if not word.is_function]
        self.stems = set(content)
        self.head = content[0] if content else ""
        self.last = content[-1] if content else ""
        self.sort = next(sort for sort, pattern in _SORTS.items() if pattern.search(lowered))
        self.offers_choice = _CHOICE.search(lowered) is not None


def weigh(clues: Clues) -> float:
    return sum([WEIGHTS.get(clue, 0) * strength for clue, strength in clues.items() if strength])


def candidates_with_clues(
    response: str, sentences: list[list[Word]], asked: Asked
) -> Iterator[tuple[Candidate, Clues]]:
    kinds_seen: set[str] = set()
    for number, words in enumerate(sentences):
        index_at = {word.start: index for index, word in enumerate(words)}
        echoes = [not word.is_function and is_asked(word, asked.stems) for word in words]
        aside_from = next(
            (i for i, word in enumerate(words) if i and word.key in _CLAUSE_OPENERS), len(words)
        )
        denies = any(word.key in _DENIALS and not word.capitalised for word in words)
        for candidate in find_candidates(response, words, asked.stems):
            first, last = index_at[candidate.words[0].start], index_at[candidate.words[-1].start]
            clues = _own_clues(candidate, asked)
            clues["sentence number"] = number
            clues["tens of words before"] = first / 10
            clues["in a later clause"] = first > aside_from
            clues["in a denial"] = denies
            clues["listed"] = number > 0 and response.startswith(":", sentences[number - 1][-1].end)
            # In "Tom is older than Ada", the choice that was made comes first.
            if not asked.offers_choice:
                clues["question restated before"] = min(sum(echoes[:first]) / (len(asked.stems) or 1), 1)
            if not clues["echo"]:
                clues[f"first {candidate.kind}"] = candidate.kind not in kinds_seen
                kinds_seen.add(candidate.kind)
            _add_clues_before(clues, candidate, words[max(first - 4, 0) : first], asked)
            _add_clues_after(clues, words[last + 1 : last + 4], asked)
            yield candidate, clues


def _own_clues(candidate: Candidate, asked: Asked) -> Clues:
    content = [word for word in candidate.words if not word.is_function]
    new = sum([not is_asked(word, asked.stems) for word in content])
    if len(content) > 1 and "".join([word.key[0] for word in content]) in asked.stems:
        new = 0
    elif asked.offers_choice and candidate.kind == "name":
        new = len(content)
    return {
        f"{asked.sort} {candidate.kind}": 1,
        "echo": not new,
        "share new": new / (len(content) or 1),
        f"several new words, {candidate.kind}": new > 1,
        "full name": asked.sort == "who" and candidate.kind == "name" and 1 < new == len(candidate.words) < 4,
        "list": any("," in word.gap for word in candidate.words[1:]),
        "holds the head": new > 0 and stem(content[-1].key) == asked.head,
        "in brackets": "(" in candidate.words[0].gap,
    }


def _add_clues_before(clues: Clues, candidate: Candidate, before: list[Word], asked: Asked) -> None:
    if not before or ":" in candidate.words[0].gap:
        clues[f"opening {candidate.kind}"] = 1
        return
    lead = before[-2].key if len(before) > 1 and before[-1].key in ARTICLES else before[-1].key
    stems = [] if asked.offers_choice else [stem(word.key) for word in before]
    clues["after head, who" if asked.sort == "who" else "after head"] = asked.head in stems
    clues["after last word"] = asked.last in stems[-3:]
    clues["after a"] = before[-1].key in ("a", "an")
    clues["after copula"] = lead in COPULAS
    clues["after naming"] = lead in _NAMING
    if lead == "by":
        clues["who by" if asked.sort == "who" else "other by"] = 1
    elif lead in _PLACING:
        clues["where in" if asked.sort in ("where", "when") else "other in"] = 1
    elif lead in PREPOSITIONS:
        clues["after of"] = lead == "of"


def _add_clues_after(clues: Clues, after: list[Word], asked: Asked) -> None:
    clues["before head"] = any(stem(word.key) == asked.head for word in after)
    clues["possessive"] = bool(after) and after[0].key == "'s"
    if not after or not after[0].follows_closely:
        clues["heading" if after and ":" in after[0].gap else "before a pause"] = 1
    else:
        clues["before copula"] = after[0].key in COPULAS
