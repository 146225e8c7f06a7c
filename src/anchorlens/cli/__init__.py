"""The `anchorlens` command: parse, call the function of that name, print."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

import anchorlens
from anchorlens.cli.parser import build_parser
from anchorlens.errors import UserError


def program() -> None:
    """`main`, with settings that only a process of our own may make."""
    # oneDNN keeps a kernel of half a megabyte for each batch size it meets, and a pass needs only a few.
    for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "64")
    # torch and transformers make a million lasting objects, which Python would search again and again.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    main()


def main(argv: Sequence[str] | None = None) -> None:
    log = logging.getLogger("anchorlens")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        _run(argv)
        sys.stdout.flush()
    except UserError as error:
        print(f"anchorlens: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print(
            "\nStopped. A study or a training goes on from here if you repeat its command.", file=sys.stderr
        )
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would flush, and fail, once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        log.removeHandler(handler)


def _run(argv: Sequence[str] | None) -> None:
    parser = build_parser()
    options = vars(parser.parse_args(argv))
    if "config" in options:
        from anchorlens.cli.configuration import read_configuration

        options = read_configuration(options.pop("config"), parser) | options
    command = options.pop("command", None)
    if options.pop("version", False):
        from importlib.metadata import version

        print(version("anchorlens"))
    elif command is None:
        parser.print_help()
    else:
        as_json = options.pop("json", False)
        if "columns" in options:
            options["columns"] = dict(options["columns"])
        _show(command, getattr(anchorlens, command)(**options), as_json, wrote_file="out" in options)


def _show(command: str, result: Any, as_json: bool, wrote_file: bool) -> None:
    from anchorlens import sources

    if command in ("grade", "score"):
        if not wrote_file:
            sources.write_rows(result, None)
    elif command == "data" and as_json:
        sources.write_rows([sources.as_json(question) for question in result.questions], None)
        for skipped in result.skipped:
            print(f"Row {skipped.row} is left out: {skipped.reason}", file=sys.stderr)
    elif as_json:
        sources.write_rows([vars(result)] if command == "ask" else result, None)
    elif command == "evaluate":
        for row in result:
            print(", ".join(f"{name} {f'{x:.3f}' if isinstance(x, float) else x}" for name, x in row.items()))
    elif result is not None:
        print(result)
