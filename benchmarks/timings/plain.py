"""The least that one would write in place of a command: `python plain.py NAME ARGUMENTS`."""

import re
import sys
from pathlib import Path


def data(source):
    import pandas as pd

    return pd.read_csv(source, dtype=str, keep_default_na=False)


def grade(source, out):
    def words(text):
        return " ".join(
            ["", *(w for w in re.findall(r"\w+", text.lower()) if w not in ("a", "an", "the")), ""]
        )

    rows = data(source)
    pairs = zip(rows["answer"], rows["response"], strict=True)
    rows.assign(correct=[words(gold) in words(response) for gold, response in pairs]).to_csv(out, index=False)


def report(run, out):
    import matplotlib.pyplot as plt
    import pandas as pd

    Path(out).mkdir()
    curves = pd.read_csv(Path(run, "curves.csv"))
    for (metric, overall), points in curves.groupby(["metric", curves["stratum"] == "all"]):
        strata = points.groupby("stratum")
        figure, [panels] = plt.subplots(1, len(strata), squeeze=False, layout="constrained", figsize=(6, 3))
        for panel, (stratum, inside) in zip(panels, strata, strict=True):
            for group, line in inside.groupby("group"):
                panel.plot(line["layer"], line["value"], label=group)
                panel.fill_between(line["layer"], line["low"], line["high"], alpha=0.15)
            panel.set(title=stratum, xlabel="Layer", ylabel=metric)
            panel.legend()
        for extension in ("png", "pdf", "svg"):
            figure.savefig(Path(out, f"{metric}-{overall}.{extension}"), dpi=200)
        plt.close(figure)


def ask(name, device, question, new_tokens):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from anchorlens.config import PromptStyle
    from anchorlens.records import Question
    from anchorlens.text.prompts import PromptWriter

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="bfloat16").to(device)
    prompt = PromptWriter(tokenizer, PromptStyle()).write(Question(question)).text
    inputs = tokenizer(prompt, add_special_tokens=False, return_tensors="pt").to(device)
    print(tokenizer.decode(model.generate(**inputs, max_new_tokens=int(new_tokens), do_sample=False)[0]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
