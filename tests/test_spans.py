from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anchorlens.errors import UserError
from anchorlens.records import Question
from anchorlens.text.spans import answer_span, question_spans, sentence_spans

PIECES = ["What", "who", "is", "the", "of", "and", "The", "Peru", "capital", "A", "No", "May", "1994", "3.5"]
PIECES += ["J.", "'s", "İ", "的", "首都", "の", "é", "answer:", "yes"]
PIECES += [*"\"'’“”()*.,?!:-\n", "**", "1. ", " ", " ", " ", "\u0301"]
texts = st.one_of(
    st.text(max_size=40),
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    st.lists(st.sampled_from(PIECES), max_size=25).map(" ".join),
)
quick = settings(derandomize=True, deadline=None, max_examples=400)


def exact_question(text, **fields):
    return [text[start:end] for start, end in question_spans(Question(text, **fields))]


def exact_answer(question, response, given=None):
    return response[slice(*answer_span(question, response, given))]


def assert_ordered_within(spans, text):
    assert all(0 <= start < end <= len(text) for start, end in spans)
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is the capital of Peru?", ["capital", "Peru"]),
        ("WHAT IS THE CAPITAL OF PERU?", ["CAPITAL", "PERU"]),
        ("who was the editor of out of the blue", ["editor", "out of the blue"]),
        ("Who was the editor of Us?", ["editor", "Us"]),
        ("What is Ada K. Quill's hobby?", ["Ada K. Quill", "hobby"]),
        (
            "Which poet, after many years of living abroad, finally wrote 'The Salt Road'?",
            ["poet", "The Salt Road"],
        ),
        (
            "A sailor who once lived on the Isle of Skye is said to have invented which knot?",
            ["Isle of Skye", "knot"],
        ),
        ("秘鲁的首都是什么？", ["秘鲁", "首都"]),
        ("ペルーの首都はどこですか？", ["ペルー", "首都"]),
        ("भारत की राजधानी क्या है?", ["भारत", "राजधानी"]),
        ("Who is it?", ["Who is it"]),
        ("???", []),
    ],
)
def test_finds_subject_and_property(question, expected):
    assert exact_question(question) == expected


@pytest.mark.parametrize(
    ("question", "subject", "relation", "expected"),
    [
        ("In what town was Ada Quill born?", "ada quill", "place of birth", ["town", "Ada Quill", "born"]),
        ("What is Capital City the capital of?", "Capital City", "capital of", ["Capital City", "capital"]),
        ("Who edited Who?", "Who", None, ["edited", "Who"]),
        ("Who is the father of Her?", "Her", None, ["father", "Her"]),
        ("İyi: what is the size of İzmir?", "izmir", "size", ["size", "İzmir"]),
        ("What is the capital of Peru?", "Per", None, ["capital", "Peru"]),
        ("秘鲁首都是什么？", "秘鲁", "首都", ["秘鲁", "首都"]),
    ],
)
def test_uses_subject_and_relation_columns(question, subject, relation, expected):
    assert exact_question(question, subject=subject, relation=relation) == expected


def test_given_question_strings_are_used_alone():
    found = exact_question("What is the capital of Peru?", subject="Peru", exact_question=("capital", "the"))
    assert found == ["the", "capital"]


def test_missing_question_string_names_the_row():
    with pytest.raises(UserError, match=r"Row 7.*'Chile'"):
        exact_question("What is the capital of Peru?", row=7, exact_question=("Chile",))


@pytest.mark.parametrize(
    "answer",
    [
        *[
            "Paris",
            "John Smith",
            "The Beatles",
            "1994",
            "Yes",
            "no",
            "No Doubt",
            "J. R. R. Tolkien",
            "-40",
            "$5",
        ],
        *["Gone with the Wind", "rock and roll", "Paris, France", "Mercury (planet)", "3.14", "C++", "利马"],
        *[
            "4 July 1776",
            "science fiction film",
            "It's a Wonderful Life",
            "No. 10 Downing Street",
            "Kansas City",
        ],
    ],
)
@pytest.mark.parametrize(
    "layout", ["{}", " {}.", "**{}**", '"{}"', "Answer: {}", "{}\n\nQuestion: Who is Bob?"]
)
def test_bare_answer_is_taken_whole(answer, layout):
    assert exact_answer("Which city is it?", layout.format(answer)) == answer


@pytest.mark.parametrize(
    ("question", "response", "expected"),
    [
        ("What is the capital of Peru?", "The capital of Peru is Lima.", "Lima"),
        ("What is the capital of Peru?", "Lima is the capital of Peru.", "Lima"),
        ("What is the capital of Peru?", "Sure! The capital of Peru is **Lima**, on the Pacific.", "Lima"),
        ("What is the capital of Monaco?", "The capital of Monaco is Monaco.", "Monaco"),
        ("Who wrote Hamlet?", "Shakespeare wrote Hamlet in 1600.", "Shakespeare"),
        ("who sang salt road", "Salt Road was sung by the French singer Ada Quill in 1960.", "Ada Quill"),
        ("Who edited Salt?", "Salt is a 2010 film edited by Ada K. Quill. It stars Tom", "Ada K. Quill"),
        ("when did the mill open", "The mill was opened by Ada Quill on May 4, 1901.", "May 4, 1901"),
        ("How many moons has Mars?", "Mars has two moons, Phobos and Deimos.", "two"),
        ("What is Ada Quill's hobby?", "Ada Quill's hobby is chess.", "chess"),
        ("What is Ada Quill's job?", "Ada Quill is an American politician.", "American politician"),
        ("Where was Ada Quill born?", "Ada Quill was born in Austin, Texas, in 1950.", "Austin, Texas"),
        ("Who is older, Ada Quill or Tom Reed?", "Tom Reed is older than Ada Quill.", "Tom Reed"),
        ("Who directed Salt?", "Salt was directed by Ada Quill in Texas.", "Ada Quill"),
        ("What sport does Tom Reed play?", "Tom Reed plays ice hockey.", "ice hockey"),
        ("Are both of them poets?", "No, Ada Quill is a painter.", "No"),
        ("¿Cuál es la capital de Perú?", "La capital de Perú es Lima.", "Lima"),
        ("秘鲁的首都是什么？", "秘鲁的首都是利马。", "利马"),
    ],
)
def test_finds_answer_in_sentence(question, response, expected):
    assert exact_answer(question, response) == expected


def test_given_answer_is_located_as_a_whole_word():
    assert answer_span("Who?", "Annabel met Anna.", "Anna") == (12, 16)
    with pytest.raises(UserError, match="'Tom' is not in the response"):
        answer_span("Who?", "Annabel met Anna.", "Tom")


@pytest.mark.parametrize(
    ("sentences", "separator"),
    [
        (["Dr. J. R. Quill paid 3.5 dollars.", "Was it No. 7?", 'She said "yes."', "Then she"], " "),
        (["He left the U.S.", "It rained in St. Louis, e.g. on Monday."], " "),
        (["Two towns:", "Lima", "Cusco."], "\n1. "),
        (["是利马。", "它很大。"], ""),
    ],
)
def test_splits_sentences(sentences, separator):
    response = separator.join(sentences)
    assert [response[start:end] for start, end in sentence_spans(response)] == sentences


@pytest.mark.parametrize(
    "unit", ["A ", "a", "'a ", "“", ". ", ".", " ", "1, ", "的", "What of the ", "*", "\n"]
)
def test_long_repetitive_text_gives_valid_spans(unit):
    text = unit * 20_000 + "x"
    assert_ordered_within(question_spans(Question(text, subject="A")), text)
    assert_ordered_within([answer_span(text, text)], text)


@quick
@given(texts, st.none() | texts, st.none() | texts)
def test_question_spans_are_valid_and_blind_to_the_label(text, subject, relation):
    question = Question(text, subject=subject, relation=relation)
    spans = question_spans(question)
    assert_ordered_within(spans, text)
    assert spans or not any(map(str.isalnum, text))
    assert spans == question_spans(replace(question, answers=(text[:4],), response=text, correct=True))


@quick
@given(texts, texts)
def test_any_response_with_a_letter_or_digit_has_an_answer(question, response):
    span = answer_span(question, response)
    assert span or not any(map(str.isalnum, response))
    assert_ordered_within([span] if span else [], response)
    assert_ordered_within(sentence_spans(response), response)
