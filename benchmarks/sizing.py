"""Estimates memory, disk and time for larger models from the tokens that a finished run needed."""

import argparse

import anchorlens

# Billions of parameters, layers, width.
MODELS = {
    "Llama-3.2-1B": (1.24, 16, 2048),
    "Llama-3.2-3B": (3.21, 28, 3072),
    "Mistral-7B": (7.24, 32, 4096),
    "Llama-3-8B": (8.03, 32, 4096),
    "Llama-3-70B": (70.6, 80, 8192),
}
STAGES = ("respond", "knockout", "idk")
STORED_STATES = 3  # The clean and knocked-out answer, and the prompt's last token.
ROOM_TO_WORK = 1.15


def duration(seconds: float) -> str:
    size, unit = next(
        pair for pair in ((86400, "days"), (3600, "h"), (60, "min"), (1, "s")) if seconds >= 2 * pair[0]
    )
    return f"{seconds / size:.0f} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--cpu-gflops", type=float, required=True)
    parser.add_argument("--gpu-tflops", type=float, default=150)
    given = parser.parse_args()
    record = anchorlens.Run(given.run).record
    questions = sum(cell["questions"] for cell in record["cells"])
    tokens = sum(stage["tokens"] for stage in record["stages"] if stage["stage"] in STAGES) / questions
    print(f"{tokens:.0f} tokens a question")
    for name, (billions, layers, width) in MODELS.items():
        work, disk = 2e9 * billions * tokens, STORED_STATES * layers * width * 2
        cells = [
            name,
            f"{2 * billions * ROOM_TO_WORK:.0f} GB",
            f"{disk * 1e4 / 1e9:.0f} GB",
            f"{disk * 1e6 / 1e12:.1f} TB",
        ]
        cells.append(duration(1e4 * work / (given.cpu_gflops * 1e9)))
        cells += [duration(count * work / (given.gpu_tflops * 1e12)) for count in (1e4, 1e6)]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
