"""What clients send and get."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from anchorlens.detectors.assessor import Assessment
from anchorlens.server.options import MOST_BODY_BYTES, MOST_ITEMS, MOST_MESSAGES, MOST_NEW_TOKENS

# With a constraint, pydantic also refuses half a surrogate pair, which no tokenizer takes.
Text = Annotated[str, Field(max_length=MOST_BODY_BYTES)]
StopText = Annotated[str, Field(min_length=1, max_length=256)]
TokenLimit = Annotated[int, Field(ge=1, le=MOST_NEW_TOKENS)]
Zero = Annotated[float, Field(ge=0, le=0)]


class _Strict(BaseModel):
    """What we do not know, we cannot honour."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class TextPart(_Strict):
    type: Literal["text"]
    text: Text


class Turn(BaseModel):
    """Further fields are let pass, since clients send our own messages back as earlier turns."""

    role: Literal["system", "developer", "user", "assistant"]
    content: Text | list[TextPart]

    def plain(self) -> dict[str, str]:
        content = (
            self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content)
        )
        return {"role": "system" if self.role == "developer" else self.role, "content": content}


Turns = Annotated[list[Turn], Field(min_length=1, max_length=MOST_MESSAGES)]


class StreamOptions(_Strict):
    include_usage: bool | None = None


class TextFormat(_Strict):
    type: Literal["text"]


class ChatRequest(_Strict):
    messages: Turns
    model: Text | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    stop: StopText | Annotated[list[StopText], Field(max_length=16)] | None = None
    seed: int | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: Text | None = None
    # Clients often send these at their defaults, which we do honour.
    n: Literal[1] | None = None
    frequency_penalty: Zero | None = None
    presence_penalty: Zero | None = None
    logprobs: Literal[False] | None = None
    store: Literal[False] | None = None
    response_format: TextFormat | None = None


class ScoreItem(_Strict):
    question: Text | None = None
    context: Text | None = None
    messages: Turns | None = None
    response: Text | None = None

    def row(self) -> dict[str, Any]:
        turns = [turn.plain() for turn in self.messages] if self.messages else None
        row = {
            "question": self.question,
            "context": self.context,
            "messages": turns,
            "response": self.response,
        }
        return {name: value for name, value in row.items() if value is not None}


class ScoreBatch(_Strict):
    items: Annotated[list[ScoreItem], Field(min_length=1, max_length=MOST_ITEMS)]


class JudgedSpan(BaseModel):
    text: str
    start: int
    end: int


class Score(BaseModel):
    """The three figures are null where the score is not valid, and `note` then says why."""

    p_hallucinated: float | None
    flagged: bool | None
    p_question_anchored: float | None
    span: JudgedSpan | None
    riskiest_sentence: str | None
    valid: bool
    note: str | None
    replaced: bool = False

    @classmethod
    def of(cls, seen: Assessment, *, replaced: bool = False) -> "Score":
        """A response that was replaced must not reach the client by way of its span."""
        span = None if replaced else seen.span
        return cls(
            p_hallucinated=seen.p_hallucinated if seen.valid else None,
            flagged=seen.flagged if seen.valid else None,
            p_question_anchored=seen.p_question_anchored if seen.valid else None,
            span=JudgedSpan(text=seen.exact_answer, start=span[0], end=span[1]) if span else None,
            riskiest_sentence=seen.riskiest_sentence if seen.valid and not replaced else None,
            valid=seen.valid,
            note=seen.note,
            replaced=replaced,
        )


class Scores(BaseModel):
    data: list[Score]


class Reply(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str


class Choice(BaseModel):
    index: int = 0
    message: Reply
    finish_reason: Literal["stop", "length"]
    anchorlens: Score


class Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Completion(BaseModel):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: Usage


class Problem(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Failure(BaseModel):
    error: Problem
