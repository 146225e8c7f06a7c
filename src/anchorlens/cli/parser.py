"""The command line's options. Each is the keyword of the same name in the Python function."""

import argparse
from typing import Any, NoReturn

from anchorlens import config
from anchorlens.config import PromptStyle, StudyConfig
from anchorlens.errors import UserError

_DATA_HELP = "repeatable: builtin, popqa, triviaqa, hotpotqa, nq, a Hub id or a file"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An option that is not given is not passed on, so defaults live in the functions alone.
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="anchorlens",
        description="See how a language model knows it is wrong, and catch its hallucinations.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    _study(command("study", "run the pathway study and write its report"))

    report = command("report", "draw a run again, or several side by side")
    report.add_argument("runs", nargs="+", metavar="RUN")
    report.add_argument("--out", metavar="DIR", help="default: the run's folder, or ./report for several")

    data = command("data", "show how a question set is read")
    data.add_argument("source", metavar="NAME|FILE")
    data.add_argument("--json", action="store_true", help="print each question as one line of JSON")
    _sampling(data)
    _columns(data)

    grade = command("grade", "add `correct` to rows of question, gold and response")
    grade.add_argument("source", metavar="FILE")
    _rows_out(grade)
    _columns(grade)
    _grader(grade)

    train = command("train", "fit a hallucination detector")
    train.add_argument("--model", required=True, metavar="ID|DIR")
    _data(train)
    train.add_argument("--method", metavar="NAME", help=f"from {', '.join(config.METHODS)}; default auto")
    train.add_argument("--own-style-only", action="store_true", help="add no sampled or sentence responses")
    _detector_out(train)
    _prompting(train)
    _hardware(train, ray=True)

    def using(name: str, summary: str, *, ray: bool = False) -> argparse.ArgumentParser:
        user = command(name, summary)
        user.add_argument("detector", metavar="DETECTOR", help="a folder or a Hub id")
        user.add_argument("--model", metavar="ID|DIR", help="default: the model that it was fitted for")
        _hardware(user, ray=ray)
        return user

    calibrate = using("calibrate", "refit a detector's probabilities on your own rows")
    calibrate.add_argument("source", metavar="FILE")
    calibrate.add_argument("--shots", type=int, metavar="N", help="default: the detector's")
    calibrate.add_argument("--prompt", metavar="FILE", help="default: the detector's")
    for add_options in (_detector_out, _sampling, _columns, _grader):
        add_options(calibrate)

    evaluate = using("evaluate", "measure a detector on question sets")
    _data(evaluate)
    evaluate.add_argument("--json", action="store_true", help="print one line of JSON for each set")

    score = using("score", "add the risk to rows of question and, if you have one, response", ray=True)
    score.add_argument("source", metavar="FILE")
    _rows_out(score)
    _columns(score)

    ask = using("ask", "answer a question, with the risk that the answer is wrong")
    ask.add_argument("question")
    ask.add_argument("--json", action="store_true", help="print one line of JSON")

    add = using("serve", "answer OpenAI-style requests, each with its risk").add_argument
    add("--host", metavar="H", help="default 127.0.0.1; any other than loopback needs an API key")
    add("--port", type=int, metavar="P", help="default 8000")
    add("--api-key", metavar="KEY", help="better given as ANCHORLENS_API_KEY, which other users cannot see")
    add("--refuse", action="store_true", help="replace a flagged response by a refusal")
    add("--max-queue", type=int, metavar="N", help="responses in work or waiting; default 256")
    add("--log-questions", action="store_true", help="log what clients ask")
    return parser


def _detector_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-error",
        type=float,
        metavar="SHARE",
        help="flag so that at most this share of the rest is wrong",
    )
    parser.add_argument("--out", required=True, metavar="DETECTOR")


def _study(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="FILE.toml", help="options from a file; those given here win")
    add("--model", action="append", metavar="ID|DIR", help=f"repeatable; default {config.DEFAULT_MODEL}")
    _data(parser, f"default {config.FIRST_RUN_QUESTIONS} built-in questions")
    add(
        "--experiments",
        metavar="A,B",
        help=f"from {', '.join(config.EXPERIMENTS)}, or all (every one but detectors); "
        f"default {','.join(config.DEFAULT_EXPERIMENTS)}",
    )
    add("--out", metavar="RUN", help="the run's folder; default runs/MODEL-HASH")
    _prompting(parser)
    add = parser.add_argument_group("method").add_argument
    add("--sites", metavar="A,B", help=f"from {', '.join(config.SITES)}; default the first")
    add("--positions", metavar="A,B", help=f"from {', '.join(config.POSITIONS)}; default the first")
    add("--knockout", choices=config.KNOCKOUTS, help="default the first")
    add("--control-samples", type=int, metavar="N", help=f"default {StudyConfig.control_samples}")
    add("--saliency-samples", type=int, metavar="N", help=f"default {StudyConfig.saliency_samples}")
    add(
        "--shard-size",
        type=int,
        metavar="N",
        help=f"questions saved at a time; default {StudyConfig.shard_size}",
    )
    _hardware(parser, ray=True)


def _data(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--data",
        action="extend",
        nargs="+",
        required=default is None,
        metavar="NAME|FILE",
        help="; ".join(filter(None, [_DATA_HELP, default])),
    )
    _sampling(parser)
    _columns(parser)
    _grader(parser)


def _sampling(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=int, metavar="N", help="a seeded sample of each data set")
    parser.add_argument("--seed", type=int, metavar="N", help="default 0")


def _columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        dest="columns",
        action="append",
        type=_column,
        metavar="FIELD=NAME",
        help="as in question=Frage",
    )


def _column(text: str) -> tuple[str, str]:
    field, equals, name = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write FIELD=NAME, not {text!r}")
    return field, name


def _grader(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--grader", metavar="FILE.py:FUNCTION", help="your own grading function")


def _rows_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="FILE", help="its extension names the format; default JSON Lines, printed"
    )


def _prompting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("prompt").add_argument
    add(
        "--shots",
        type=int,
        metavar="N",
        help=f"example turns, 0 to {config.MOST_SHOTS}; default {PromptStyle.shots}",
    )
    add("--prompt", metavar="FILE", help="your own instruction, or a wording that holds {question}")
    add("--plain", action="store_true", help="ignore the chat template, as for a base model")
    add("--max-new-tokens", type=int, metavar="N", help="default 32, or 1024 for a thinking model")


def _hardware(parser: argparse.ArgumentParser, *, ray: bool) -> None:
    add = parser.add_argument_group("hardware").add_argument
    add("--dtype", choices=config.DTYPES, help="default auto")
    add("--device", metavar="D", help="auto (default), cpu, cuda, cuda:N or mps")
    add("--trust-remote-code", action="store_true", help="run code that comes with the model")
    if ray:
        add("--ray", metavar="ADDRESS", help="spread the work over a Ray cluster; `local` starts one")
        add(
            "--gpus-per-worker", type=int, metavar="N", help="with --ray, GPUs for each model copy; default 1"
        )
