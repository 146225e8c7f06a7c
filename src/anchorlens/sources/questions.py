"""A question set from a source: read, repeats merged, sampled."""

import random
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from anchorlens.errors import UserError
from anchorlens.records import Question, QuestionSet, Skipped
from anchorlens.sources.columns import chosen_columns, plain_name
from anchorlens.sources.reading import Source, read_table, source_name
from anchorlens.sources.rows import RowReader


def load_questions(
    source: Source,
    *,
    limit: int | None = None,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
    need_gold: bool = True,
) -> QuestionSet:
    """Read a question set.

    `columns` maps a field of `Question` to the source's column; an empty name ignores the field.
    `limit` takes a seeded sample, in source order, that is part of every larger sample of that seed.
    """
    if limit is not None and limit < 1:
        raise UserError(f"The limit is {limit}. Give at least 1, or leave it out to take every question.")
    if isinstance(source, QuestionSet) and not (need_gold and any(map(_lacks_label, source.questions))):
        whole = source
    else:
        whole = _read(source, {} if isinstance(source, QuestionSet) else chosen_columns(columns), need_gold)
    if limit is None or limit >= len(whole.questions):
        return whole
    note = f"Took a sample of {limit:,} from {len(whole.questions):,} questions, with seed {seed}."
    return replace(whole, questions=_sample(whole.questions, limit, seed), notes=(*whole.notes, note))


def _lacks_label(question: Question) -> bool:
    return not question.answers and question.correct is None


def _read(source: Source, chosen: Mapping[str, str], need_gold: bool) -> QuestionSet:
    name = source_name(source)
    table = read_table(source, chosen)
    if not table.rows:
        raise UserError(f"{name} has no rows of data. Give at least one question, below a header if any.")
    try:
        reader = RowReader(table.rows, chosen, need_gold)
        entries = reader.read_all()
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    questions = [entry for entry in entries if isinstance(entry, Question)]
    skipped = tuple(entry for entry in entries if isinstance(entry, Skipped))
    if not questions:
        raise UserError(
            f"None of the {len(entries):,} rows of {name} can be used (row 1: {skipped[0].reason}). "
            "Mend the rows, or name the right columns with --column FIELD=NAME."
        )
    merged, merge_notes = _merge_repeats(questions)
    notes = (*table.notes, *_column_notes(reader), *_cell_notes(questions), *merge_notes)
    return QuestionSet(name, merged, skipped, reader.columns, notes)


def _merge_repeats(questions: Sequence[Question]) -> tuple[tuple[Question, ...], list[str]]:
    """The model cannot tell rows with the same prompt apart, so any of their golds is right."""
    groups: dict[Hashable, list[Question]] = {}
    for question in questions:
        turns = tuple((turn["role"], turn["content"]) for turn in question.messages or ())
        prompt = (question.question, question.context, turns)
        groups.setdefault(prompt if question.response is None else question.row, []).append(question)
    notes = []
    if repeats := len(questions) - len(groups):
        namesakes = sum(len({frozenset(twin.answers) for twin in group}) > 1 for group in groups.values())
        notes.append(
            f"Merged {repeats:,} row(s) into an earlier row with the same question. "
            f"{namesakes:,} question(s) had different golds in different rows, and accept them all."
        )
    return tuple(map(_merged, groups.values())), notes


def _merged(twins: list[Question]) -> Question:
    if len(twins) == 1:
        return twins[0]
    return replace(
        twins[0],
        answers=tuple(dict.fromkeys(gold for twin in twins for gold in twin.answers)),
        subject=next((twin.subject for twin in twins if twin.subject), None),
        relation=next((twin.relation for twin in twins if twin.relation), None),
        exact_question=next((twin.exact_question for twin in twins if twin.exact_question), None),
        # Of several namesakes, the best known is the one that a model is likely to answer for.
        popularity=max((twin.popularity for twin in twins if twin.popularity is not None), default=None),
    )


def _sample(questions: Sequence[Question], limit: int, seed: int) -> tuple[Question, ...]:
    # Of the generator's methods, only random() is promised to stay the same in every Python version.
    generator = random.Random(str(seed))
    lots = [generator.random() for _ in questions]
    drawn = sorted(range(len(questions)), key=lots.__getitem__)[:limit]
    return tuple(questions[index] for index in sorted(drawn))


def _column_notes(reader: RowReader) -> Iterator[str]:
    used = {plain_name(name) for name in (*reader.columns.values(), *reader.gold_columns)}
    if len(reader.gold_columns) > 1:
        yield f"Golds come from the columns {', '.join(reader.gold_columns)}."
    if unused := [name for name in reader.names if plain_name(name) not in used]:
        yield f"Columns not used: {', '.join(unused[:20])}{', …' if len(unused) > 20 else ''}."


def _cell_notes(questions: Sequence[Question]) -> Iterator[str]:
    if any(question.context for question in questions):
        yield "The context goes into the prompt (open book). To leave it out, give --column context=''."
    if empty := sum(q.response is not None and not q.response.strip() for q in questions):
        yield f"{empty:,} response(s) are empty. To generate all responses anew, give --column response=''."
    for separator in "/;":
        joined = sum(len(q.answers) == 1 and separator in q.answers[0] for q in questions)
        if joined > len(questions) / 20:
            yield (
                f"{joined:,} gold(s) contain '{separator}', and each is taken as one answer. "
                'Write alternatives as a|b or ["a", "b"].'
            )
    strays = sum(
        q.subject is not None and q.subject.casefold() not in q.question.casefold() for q in questions
    )
    if strays > len(questions) / 2:
        yield (
            f"{strays:,} subject(s) do not occur in their question. If the column holds topics, and not what "
            "each question is about, give --column subject=''."
        )
