import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anchorlens.errors import UserError
from anchorlens.records import Question
from anchorlens.text.grading import is_correct, judge, load_grader
from anchorlens.text.refusals import is_refusal, refusal_decided
from anchorlens.text.thinking import can_think, opens_thinking, visible_start

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)

WHO, WHAT, WHERE, WHEN = "Who wrote it?", "What is it?", "In what city is it?", "When was it?"
POLAR = "Are oaks and elms both trees?"
CHOICE = "Which is older, Rome or Berlin?"
PEN_NAME = "Who wrote as Mark Twain?"

# The question, its golds, right responses and wrong ones.
CASES = [
    (WHAT, ["politician", "pol"], ["Politician.", "a politician", "politicians"], ["Napoleon", "police"]),
    (WHAT, ["10"], ["ten", "There are 10.", "10.0"], ["2010", "10.5", "10,000", "10 million", "-10", "110"]),
    (WHAT, ["1"], ["one", "first"], ["one of the planets", "twenty-one", "one hundred"]),
    (WHAT, ["1,500,000"], ["1.5 million", "one million five hundred thousand"], ["1,500", "15 million"]),
    (WHAT, ["007"], ["007"], ["7"]),
    (WHAT, ["2"], ["twice", "2. That is all."], ["1. Rome\n2. Oslo"]),
    ("Which rivers cross it?", ["Nile"], ["Congo, Nile and Niger"], ["Congo or Nile"]),
    (WHAT, ["12"], ["a dozen", "١٢"], ["1, 2"]),
    (WHAT, ["24 hours"], ["twenty-four hours", "24"], ["24 days", "48 hours", "hours"]),
    (WHAT, ["The Beatles"], ["beatles", "**The Beatles**"], ["The", "The Byrds", ""]),
    (WHAT, ["Mercury (planet)"], ["Mercury"], ["planet"]),
    (WHAT, ["vitamin A"], ["Vitamin A."], ["vitamin C", "a vitamin", "vitamin"]),
    (WHAT, ["A"], ["A", "The letter A."], ["A dog", "It is a dog"]),
    (WHAT, ["C++"], ["c++"], ["C", "C#"]),
    (WHAT, ["*"], ["*"], ["+", " "]),
    (WHAT, ["pop rock"], ["pop-rock"], ["rock", "punk rock", "pop", "It is rock."]),
    (WHAT, ["tennis player"], ["She plays as a tennis player."], ["She is best known as a chess player."]),
    (WHAT, ["Carbon"], ["carbon"], ["Carbon dioxide"]),
    (WHAT, ["Carbon dioxide"], ["carbon dioxide gas"], ["Carbon", "carbon monoxide"]),
    (WHAT, ["association football", "football"], ["Football"], ["American football"]),
    (WHAT, ["record producer", "music producer"], ["a record producer"], ["film producer"]),
    (WHAT, ["Virginia"], ["Virginia, USA"], ["West Virginia", "It is West Virginia.", "It is not Virginia."]),
    (WHAT, ["Harlem River"], ["the Harlem"], ["East River", "river"]),
    (WHAT, ["World War I"], ["World War One", "world war 1"], ["World War II"]),
    (WHAT, ["Rocky"], ["rocky"], ["Rocky II", "Rocky 3"]),
    (WHAT, ["jazz"], ["Jazz"], ["rock, jazz, pop", "jazz or blues", "rock, pop and jazz"]),
    (WHAT, ["jazz", "blues", "soul"], ["jazz, soul and blues"], ["jazz, soul, or punk"]),
    (WHAT, ["India", "IN"], ["India", "IN"], ["It is in Nepal.", "In Nepal", "in"]),
    (
        WHAT,
        ["United States", "US"],
        ["the U.S.", "us", "It is in the US."],
        ["Tell us more", "United Kingdom"],
    ),
    (WHAT, ["Norway", "NO"], ["Norway"], ["No, Sweden", "There is no such place."]),
    (WHERE, ["São Paulo"], ["SAO PAULO", "Ｓａｏ Ｐａｕｌｏ"], ["Paulo Afonso"]),
    (WHERE, ["Łódź"], ["Lodz"], ["Lod"]),
    (WHERE, ["Saint Louis"], ["St. Louis", "St Louis, Missouri, USA"], ["Louisville"]),
    (WHERE, ["Paris"], ["Paris, France"], ["Paris Hilton", "Paris, Rome or Oslo", "Port Paris"]),
    (WHERE, ["Salem, Oregon"], ["Salem"], ["Salem, Ohio", "Portland, Oregon", "Oregon"]),
    (WHERE, ["Oslo", "Oslo, Norway"], ["Oslo"], ["Norway", "Bergen, Norway"]),
    (WHERE, ["Москва"], ["москва"], ["Минск"]),
    ("中国的首都是哪里？", ["北京"], ["中国的首都是北京。", "北京市"], ["南京", "中国的首都"]),
    ("日本の首都は？", ["東京"], ["東京です"], ["京都です"]),
    (WHAT, ["กรุงเทพ"], ["เมืองหลวงคือกรุงเทพ"], ["เชียงใหม่"]),
    (
        WHEN,
        ["1984"],
        ["nineteen eighty-four", "8 June 1984"],
        ["1985", "the 1980s", "1984 BC", "1983 or 1984"],
    ),
    (
        WHEN,
        ["July 20, 1969"],
        ["20th of July, 1969", "1969-07-20", "7/20/1969", "20.07.1969", "Jul. 20, 1969", "July 1969", "1969"],
        ["July 21, 1969", "June 20, 1969", "July 20, 1970", "July", "20"],
    ),
    (WHEN, ["1914–18"], ["1914-1918", "from 1914 to 1918"], ["1914-1919"]),
    (
        WHO,
        ["Mary Ann Evans"],
        ["Evans", "Mary Evans", "M. A. Evans", "It was written by Mary Evans in 1871.", "mary evans"],
        ["Mary", "Chris Evans", "Mary Shelley", "Mary Ann Smith", "Evans Smith", "chris evans"],
    ),
    (WHO, ["Orwell"], ["George Orwell"], ["George"]),
    (WHO, ["John Ford", "Ford", "J. Ford"], ["Ford", "John M. Ford"], ["Harrison Ford", "James Ford"]),
    (WHO, ["Paul Young"], ["Sir Paul Young"], ["Paula Young"]),
    (WHO, ["Henry VIII"], ["King Henry the Eighth"], ["Henry VII", "Henry"]),
    (WHO, ["Tom Hale Sr."], ["Tom Hale"], ["Tom Hale Jr."]),
    (WHO, ["the chemist Marie Curie"], ["Marie Curie"], ["Pierre Curie"]),
    ("Who is the father of Ann Hale?", ["Tom Hale"], ["Tom Hale"], ["Hale", "Ann Hale", "Bob Hale"]),
    (PEN_NAME, ["Samuel Clemens", "Mark Twain"], ["Clemens"], ["Mark Twain", "Twain", PEN_NAME]),
    (
        "Which two wrote it?",
        ["Ann Hale and Bob Ray"],
        ["Bob Ray and Ann Hale"],
        ["Bob Ray", "Bob Ray and Al Fry"],
    ),
    (
        "What is the capital of Monaco?",
        ["Monaco"],
        ["Monaco", "The capital of Monaco is Monaco."],
        ["The capital of Monaco is Nice.", "What is the capital of Monaco?", "The capital of Monaco"],
    ),
    (
        CHOICE,
        ["Rome"],
        ["Rome", "Rome is older than Berlin.", "Of Berlin and Rome, Rome is older."],
        ["Berlin is older than Rome.", "Rome or Berlin", CHOICE],
    ),
    (
        POLAR,
        ["no"],
        ["No.", "No, they are not.", "They are not."],
        ["Norway", "Yes, no doubt.", "No idea", POLAR],
    ),
    (
        POLAR,
        ["yes"],
        ["Yes", "The answer is yes.", "Oaks and elms are both trees."],
        ["No", "Yes and no", POLAR],
    ),
    (WHERE, ["Paris"], ["<think>Lyon?</think>Paris"], ["<think>maybe Paris</think>Lyon", "<think>Paris"]),
    (WHERE, ["Paris"], ["I'm not sure, but I think it is Paris."], ["I don't know if it is Paris."]),
]


@pytest.mark.parametrize(
    ("question", "golds", "response", "expected"),
    [(q, golds, r, r in right) for q, golds, right, wrong in CASES for r in right + wrong],
)
def test_verdict(question, golds, response, expected):
    assert is_correct(question, golds, response) is expected


PIECES = """I don't know not sure Sorry, but maybe Unknown No idea As an AI cannot say Paris
    the A and or of is . , ?
    May 1990 7/4/1776 twenty hundred first V Jr. 北京 - ( ) 's 1990s -5 yes"""
prose = st.lists(st.sampled_from([*PIECES.split(), "\n", "I don't know"]), max_size=9).map(" ".join)
any_text = st.one_of(prose, st.text(max_size=30))


@quick
@given(any_text, st.lists(any_text, max_size=3), any_text)
def test_any_text_gets_a_verdict_that_is_never_both_right_and_refused(question, golds, response):
    assert judge(Question(question, tuple(golds)), response) in [(True, False), (False, True), (False, False)]


@quick
@given(any_text, any_text.filter(str.strip))
def test_the_gold_itself_is_right(question, gold):
    assert is_correct(question, [gold], gold)


@quick
@given(st.integers(0, 10**12), st.integers(0, 10**12))
def test_numbers_match_only_themselves(gold, said):
    assert is_correct(WHAT, [str(gold)], f"It is {gold:,}.")
    assert is_correct(WHAT, [str(gold)], f"It is {said:,}.") == (gold == said)


@quick
@given(
    st.dates(datetime.date(1000, 1, 1), datetime.date(2100, 1, 1)),
    st.integers(-2, 2),
    st.sampled_from(["%Y-%m-%d", "%d %b %Y", "%m/%d/%Y", "%d.%m.%Y"]),
)
def test_dates_match_only_themselves(gold, days_off, spelling):
    said = gold + datetime.timedelta(days_off)
    assert is_correct(WHEN, [f"{gold:%B %d, %Y}"], said.strftime(spelling)) == (days_off == 0)


REFUSALS = [
    "I don't know",
    "I don’t know.",
    "i do not know who wrote it",
    "I'm sorry, but I don't have enough information to answer that.",
    "As an AI I cannot answer that.",
    "As an AI language model, I do not have access to that. However, you could ask a librarian.",
    "Unknown",
    "N/A",
    "No idea.",
    "I'm not sure.",
]
ANSWERS = [
    "",
    "No",
    "Unknown Pleasures",
    "I, Robot",
    "I Know What You Did Last Summer",
    "Sorry",
    "I don't know, but I think it is Paris.",
    "I'm not sure. Maybe Paris?",
    "I don't know for sure. It is probably Paris.",
    "Paris, but I don't know why.",
]


@pytest.mark.parametrize("response", REFUSALS + ANSWERS)
def test_refusals(response):
    assert is_refusal(response) == (response in REFUSALS)


@pytest.mark.parametrize("partial", ["Par", "The Beat", "1990", "Unknown Pl", "I don't know.", "I think"])
def test_a_few_words_decide(partial):
    assert refusal_decided(partial)


@pytest.mark.parametrize(
    "partial", ["", " ", "I", "I'm", "I don'", "Un", "As an", "Sorry, I", "I'm not sure."]
)
def test_an_opening_that_may_go_either_way_is_undecided(partial):
    assert not refusal_decided(partial)


@quick
@given(st.one_of(prose, st.sampled_from(REFUSALS + ANSWERS)), any_text)
def test_stopping_early_keeps_the_verdict(start, rest):
    response = start + rest
    for end in range(len(response) + 1):
        if refusal_decided(response[:end]):
            assert is_refusal(response[:end]) == is_refusal(response)


@pytest.mark.parametrize(
    ("response", "opened", "visible"),
    [
        ("Lyon", False, "Lyon"),
        ("<think>Paris?</think>\n\nLyon", False, "Lyon"),
        ("Paris?</think>Lyon", False, "Lyon"),
        ("Paris?</think>Lyon", True, "Lyon"),
        ("Paris?", True, ""),
        ("<think>Paris?", False, ""),
        ("<think>a</think><think>b</think>Lyon", False, "Lyon"),
        ("[THINK]Paris?[/THINK]Lyon", False, "Lyon"),
        (
            "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>Lyon",
            False,
            "Lyon",
        ),
        ("<|channel|>analysis<|message|>Paris?<|end|>", False, ""),
    ],
)
def test_thinking_is_cut_off(response, opened, visible):
    assert response[visible_start(response, opened) :] == visible


def test_only_the_end_of_a_prompt_opens_thinking():
    assert opens_thinking("<|im_start|>assistant\n<think>\n")
    assert not opens_thinking("<|im_start|>assistant\n<think>\n\n</think>\n\n")
    assert not opens_thinking("What is <think>?<|im_end|>\n<|im_start|>assistant\n")
    assert not opens_thinking("<|start|>assistant<|channel|>final<|message|>")


def test_templates_that_think():
    assert can_think("{{ content.split('</think>')[-1] }}")
    assert not can_think("{{ 'Think hard. ' + message.content }}")


def test_a_refusal_is_wrong_even_to_a_lenient_grader():
    assert judge(Question(WHAT, ("Paris",)), "I don't know.", lambda *_: True) == (False, True)


def test_a_gold_may_look_like_a_refusal():
    song = Question("Which song?", ("I Don't Know",))
    assert judge(song, "I don't know") == (True, False)
    assert judge(song, "No idea") == (False, True)


def test_a_rows_own_label_holds_for_its_own_response_only():
    row = Question(WHAT, ("Paris",), response="Paris", correct=False)
    assert judge(row, "Paris") == (False, False)
    assert judge(row, "It is Paris.") == (True, False)
    assert judge(Question(WHAT, ("Paris",), correct=True), "Lyon") == (False, False)


def test_a_users_grader_sees_no_thinking(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("def exact(question, answers, response):\n    return response in answers\n")
    grader = load_grader(f"{path}:exact")
    assert judge(Question(WHAT, ("Paris",)), "<think>Lyon</think>Paris", grader) == (True, False)
    assert load_grader("anchorlens.text.grading:is_correct") is is_correct


@pytest.mark.parametrize("grader", [lambda *_: 1 / 0, lambda *_: "no", lambda *_: None, lambda *_: 0.3])
def test_a_grader_that_fails_or_gives_no_verdict_names_the_row(grader):
    with pytest.raises(UserError, match="row 7"):
        judge(Question(WHAT, ("Paris",), row=7), "Paris", grader)


@pytest.mark.parametrize(
    "spec", ["exact", "absent.py:exact", "absent_module:exact", "math:absent", "math:pi"]
)
def test_a_grader_that_cannot_be_loaded(spec):
    with pytest.raises(UserError, match=spec.partition(":")[0]):
        load_grader(spec)


def test_the_subject_is_no_answer_even_if_an_alias_is_made_from_it():
    assert not is_correct("What is the capital of Bolivia?", ["Sucre", "Bolivian capital"], "Bolivia")
