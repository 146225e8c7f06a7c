"""Whether a response declines to answer. The phrases are English."""

import re
from itertools import product


def _phrases(*slots: str) -> tuple[str, ...]:
    """Every way to fill the slots, whose choices are parted by `|`. Each phrase ends in a space."""
    choices = product(*(slot.split("|") for slot in slots))
    return tuple(" ".join(filter(None, words)) + " " for words in choices)


# Finite lists instead of patterns, so that a half-written response can be held against them too.
_PREAMBLES = (
    *_phrases("|im|i am", "|so|very|really", "sorry"),
    *_phrases("im|i am", "afraid"),
    *_phrases("i apologize|i apologise|apologies|my apologies|unfortunately|sadly|honestly|well|hmm|but"),
    *_phrases("as an ai|as a|as a large", "language model"),
    *_phrases("as an ai", "assistant|model|"),
    *_phrases("answer"),
)
_FLAT = (
    *_phrases("i", "|really|honestly|just", "dont|do not", "|really|actually", "know|remember|recall"),
    *_phrases("i have", "no", "idea|clue"),
)
_GUARDED = (
    *_phrases("im|i am", "not", "|really|quite|entirely", "sure|certain|aware|familiar|able"),
    *_phrases("im|i am", "unsure|uncertain|unable|unaware|unfamiliar"),
    *_phrases(
        "i",
        "cannot|cant|can not|could not|couldnt|was unable to|wont",
        "answer|say|tell|provide|find|determine|help|assist|give|recall|remember|confirm|verify|identify"
        "|access|browse|predict|know|be sure|be certain",
    ),
    *_phrases(
        "i",
        "dont have|do not have|have no|lack",
        "|any|enough|that|this|the|an|sufficient",
        "|specific|real time|current|reliable",
        "information|access|knowledge|data|answer|context|details|ability",
    ),
    *_phrases("there is|theres", "no|not enough|insufficient", "information"),
    *_phrases("it is|its", "unknown|unclear|not known|not clear|impossible to say|impossible to determine"),
    *_phrases("the answer is", "unknown|not known"),
    *_phrases("|can you|could you", "please", "provide more|clarify|specify"),
    *_phrases("the", "context|passage|text", "does not|doesnt", "say|mention|provide|contain|specify"),
)
# These refuse only as a whole sentence: "Unknown Pleasures" is an answer.
_BARE = (
    *_phrases("unknown|unsure|uncertain|unclear|unanswerable|idk|dunno|n a|no answer"),
    *_phrases("no idea|no clue", "|sorry"),
    *_phrases("not", "sure|known|available|specified"),
    *_phrases("dont know|do not know|cannot be determined|cannot answer"),
    *_phrases("no|not enough|insufficient", "information", "|available"),
)
_OPENINGS = _FLAT + _GUARDED
_BEGINNINGS = frozenset(
    phrase[:end] for phrase in _PREAMBLES + _OPENINGS + _BARE for end in range(len(phrase) + 1)
)

_APOLOGIES = re.compile(rf"^(?:{'|'.join(_PREAMBLES)})+")
_SENTENCE_END = re.compile(r"[.!?\n]")
_QUALIFIED = re.compile(r"\b(?:for sure|for certain|exact|exactly|precisely)\b")
_GUESS = re.compile(
    r"\b(?:(?:but|however|though|although) "
    r"(?!(?:i|im|id|you|if you (?!are|mean)\w+|please|feel|let|without|there is no)\b)"
    r"|(?:i think|i believe|i guess|id guess|id say|i would say|i would guess|guess is|guess would be"
    r"|i can tell you|answer is|maybe|perhaps|probably|possibly|likely|might be|could be|may be|as of)"
    r" (?!(?:you|try|ask|check|unknown|not)\b))\w"
)


def is_refusal(response: str) -> bool:
    """Whether the response opens by declining, and offers no guess after that."""
    if _opens_with_flat_refusal(response):
        return True
    opening = _opening(response)
    return opening in _BARE or (opening.startswith(_OPENINGS) and not _GUESS.search(opening))


def refusal_decided(partial: str) -> bool:
    """Whether `is_refusal` keeps its verdict however this response goes on.

    "I don't know" is decided by the full stop after it, since ", but I think ..." may follow instead.
    """
    if _SENTENCE_END.search(partial.lstrip()) and _opens_with_flat_refusal(partial):
        return True
    text = _plain(partial)
    while True:
        # The last word may be half written.
        if text.rstrip() in _BEGINNINGS or text.startswith(_OPENINGS):
            return False
        rest = _after_preamble(text)
        if rest == text:
            return True
        text = rest


def _opens_with_flat_refusal(response: str) -> bool:
    sentence = _opening(_SENTENCE_END.split(response.lstrip(), maxsplit=1)[0])
    if sentence in _BARE:
        return sentence.startswith(("unknown", "no idea", "dont know"))
    return sentence.startswith(_FLAT) and not _QUALIFIED.search(sentence) and not _GUESS.search(sentence)


def _plain(text: str) -> str:
    return "".join(word + " " for word in re.findall(r"[^\W_]+", re.sub("['’`]", "", text.casefold())))


def _after_preamble(text: str) -> str:
    return next((text[len(phrase) :] for phrase in _PREAMBLES if text.startswith(phrase)), text)


def _opening(response: str) -> str:
    """The response in plain words, without its apologies."""
    return _APOLOGIES.sub("", _plain(response))
