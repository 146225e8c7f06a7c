"""Finding one row of words in another."""

from collections.abc import Iterator

from anchorlens.text.function_words import ARTICLES
from anchorlens.text.normalising import Words


def find_phrase(phrase: Words, text: Words) -> Iterator[range]:
    """Where the phrase stands in the text, with spaces, hyphens and articles aside."""
    target = joined(phrase)
    for start, first in enumerate(text):
        if not target.startswith(first.joinable):
            continue
        so_far = ""
        for end in range(start, len(text)):
            longer = so_far + text[end].joinable
            if longer == target:
                yield range(start, end + 1)
                break
            if target.startswith(longer):
                so_far = longer
            elif text[end].key not in ARTICLES:
                break


def joined(words: Words) -> str:
    """A last article stays: it is a letter, as in "vitamin A"."""
    return "".join([word.joinable for word in words if word.key not in ARTICLES or word is words[-1]])
