"""What a response commits to: yes or no, one answer or several guesses."""

from anchorlens.text.function_words import AUXILIARIES, COPULAS, WH_WORDS, word_set
from anchorlens.text.names import asks_for_place
from anchorlens.text.normalising import Words, keys

NEGATIONS = word_set("not never neither nor non cannot") | {word for word in AUXILIARIES if "'" in word}
POLARITY = {"yes": True, "true": True, "no": False, "false": False}

_PLURAL_CUES = word_set("are were 2 3 4 5 6 7 some list all")


def says_yes(question: Words, response: Words) -> bool | None:
    """True for yes, false for no, and None for both or neither."""
    sentence = first_sentence(response)
    if not sentence:
        return None
    # A "no" that runs on into a noun ("no doubt") is not a verdict.
    verdicts = {
        POLARITY[word.key]
        for word, after in zip(sentence, [*sentence[1:], None], strict=True)
        if word.key in POLARITY and (word.key == "yes" or not after or after.pause or after.minor)
    }
    if verdicts:
        return verdicts.pop() if len(verdicts) == 1 else None
    if sentence[0].key == "no":
        return False
    asked = keys(question)
    if sentence[0].key in AUXILIARIES or not any(word.key in AUXILIARIES for word in sentence):
        return None
    if any(word.key in NEGATIONS for word in sentence):
        return False
    # The question turned into a statement, with nothing added.
    return True if keys(sentence) - AUXILIARIES == asked - AUXILIARIES else None


def first_sentence(response: Words) -> Words:
    ends = (index for index, word in enumerate(response) if index and set(word.pause) & set(".!?\n。"))
    return response[: next(ends, len(response))]


def asks_for_several(question: Words) -> bool:
    """By its first words ("Which two", "What are"): later ones describe the subject."""
    asking = next((index for index, word in enumerate(question) if word.key in WH_WORDS), 0)
    if any(word.key in _PLURAL_CUES for word in question[asking : asking + 4]):
        return True
    # After "who", a word in -s is a verb.
    opening = question[asking : asking + 2]
    return any(word.plural for word in opening) and opening[0].key != "who"


def guesses(question: Words, response: Words) -> list[Words]:
    """The items of a response that only lists candidates where one was asked for; else nothing."""
    if any(word.minor and word.key in COPULAS for word in response):
        return []
    starts = [
        index
        for index, word in enumerate(response)
        if not index or response[index - 1].key in ("and", "or") or set(word.pause) & set(",;/\n、")
    ]
    parts = (response[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))
    items = [part[:-1] if part[-1].key in ("and", "or") else part for part in parts]
    items = [item for item in items if item]
    if any(len(item) > 4 for item in items):
        return []
    links, cues = {word.key for word in response}, {word.key for word in question}
    if "or" in links:
        return items if len(items) > 1 else []
    # A place has up to three parts (Austin, Texas, USA), and so has a date.
    is_address = "and" not in links and (asks_for_place(question) or "when" in cues)
    return items if len(items) >= (4 if is_address else 3) and not asks_for_several(question) else []
