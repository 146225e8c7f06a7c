"""Which of a source's columns holds which field of a question."""

import re
from collections.abc import Iterable, Mapping

from anchorlens.errors import UserError

# In order of preference. Names that could mean a gold or a response (output, label) are left to the user.
USUAL_NAMES = {
    "question": "question questions question_text query prompt q input problem",
    "answers": "answer answers possible_answers gold golds gold_answer gold_answers golden_answer "
    "golden_answers correct_answer correct_answers ground_truth ground_truths reference_answer "
    "reference_answers expected_answer expected_output right_answer best_answer accepted_answers "
    "answer_text reference references expected target targets aliases a obj",
    "subject": "subject subj",
    "relation": "relation prop",
    "popularity": "popularity s_pop",
    "context": "context contexts passage passages",
    "messages": "messages conversation conversations",
    "response": "response model_response model_answer model_output prediction completion generation",
    "correct": "correct is_correct",
    "exact_question": "exact_question",
    "exact_answer": "exact_answer",
}
_FURTHER_GOLDS = re.compile(r"answers|(answer)?alias(es)?|(answer|gold|alias)\d+")


def plain_name(name: object) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold()) or str(name)


def chosen_columns(columns: Mapping[str, str] | None) -> dict[str, str]:
    """The user's choice of columns, by field. An empty name switches a field off."""
    chosen = {}
    for given, column in (columns or {}).items():
        field = "answers" if plain_name(given) in ("answer", "gold") else given.strip().lower()
        if field not in USUAL_NAMES:
            raise UserError(f"'{given}' is no field of a question. Choose from: {', '.join(USUAL_NAMES)}.")
        chosen[field] = column
    return chosen


def match_columns(names: Iterable[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """For each field that is among `names`, its column."""
    names = list(names)
    by_plain_name = {plain_name(name): name for name in reversed(names)}
    taken = {plain_name(column) for column in chosen.values()}
    found = {}
    for field, usual in USUAL_NAMES.items():
        if field not in chosen:
            wanted = [name for name in map(plain_name, usual.split()) if name not in taken]
        else:
            wanted = [plain_name(chosen[field])] if chosen[field] else []
        if matches := [by_plain_name[name] for name in wanted if name in by_plain_name]:
            found[field] = chosen[field] if chosen.get(field) in names else matches[0]
    return found


def header_score(names: Iterable[object], chosen: Mapping[str, str]) -> int:
    """How many fields `names` would give as a header; 0 if the question is not among them."""
    found = match_columns(map(str, names), chosen)
    return len(found) if "question" in found or "messages" in found else 0


def gold_columns(names: list[str], found: Mapping[str, str], chosen: Mapping[str, str]) -> list[str]:
    """The gold's column, then those that add to it: `aliases`, `answer_2` and the like."""
    first = [found["answers"]] if "answers" in found else []
    if "answers" in chosen:
        return first
    free = [name for name in names if name not in found.values()]
    return first + [name for name in free if _FURTHER_GOLDS.fullmatch(plain_name(name))]


def missing_column(what: str, field: str, names: list[str]) -> UserError:
    shown = ", ".join(repr(name[:40]) for name in names[:30]) + (", …" if len(names) > 30 else "")
    return UserError(
        f"Found no {what}. The columns are: {shown}. Name the right one with --column {field}=NAME "
        f"(in Python, columns={{'{field}': 'NAME'}}), or add a header row if there is none."
    )
