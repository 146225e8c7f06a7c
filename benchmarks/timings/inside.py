"""Timings of a study's parts. Each runs in a process of its own, and imports its libraries there."""

import warnings
from itertools import product
from pathlib import Path

import numpy as np

import anchorlens
from timings.processes import clock
from timings.table import Timing


def time_passes(case) -> tuple[Timing, float, float]:
    """The engine's time for responding and the knockout, the FLOPs that they need, and the machine's rate."""
    import torch

    from anchorlens.config import ModelOptions, PromptStyle, StudyConfig
    from anchorlens.engine import Session
    from anchorlens.experiments import stages
    from anchorlens.language_model import LanguageModel
    from anchorlens.transcript import Transcript

    model = LanguageModel(case.model, ModelOptions(case.dtype, case.device))
    multiply, product_work = _fastest_product(getattr(torch, case.dtype), case.device)
    step, steps, rates = Session.step, [], []

    def timed_step(session):
        timing, finished = clock(step, session)
        steps.append(timing)
        # The machine's speed drifts, so its rate is taken after every pass.
        rates.append(product_work / clock(multiply)[0].seconds)
        return finished

    Session.step = timed_step
    config = StudyConfig(PromptStyle(case.shots, max_new_tokens=case.max_new_tokens))
    records = stages.respond(model, case.questions, config).records
    samples = [Transcript.from_json(record["transcript"]) for record in records]
    stages.read(model, [sample.block(sample.exact_question) for sample in samples], config, scored=True)

    work = _needed_work(model, samples)
    return sum(steps, Timing(0)), work, float(np.average(rates, weights=[one.seconds for one in steps]))


def _needed_work(model, samples) -> int:
    """The products' FLOPs if no token were ever computed twice after the same tokens, in either stage."""
    anatomy, tree, predicting, pairs = model.engine.anatomy, {}, set(), 0
    for sample in samples:
        for hidden in ((), sample.exact_question):
            node, last = -1, len(sample.tokens) - bool(hidden or sample.cut_off)
            seen = [(token, place) for place, token in enumerate(sample.tokens) if place not in hidden]
            for keys, (token, place) in enumerate(seen, 1):
                pairs += keys * ((node, token, place) not in tree)
                node = tree.setdefault((node, token, place), len(tree))
                if sample.response_start - 1 <= place < last:
                    predicting.add(node)
    in_layers = sum(weight.numel() for layer in anatomy.sites["residual"] for weight in layer.parameters())
    in_head = model.engine.runner.model.get_input_embeddings().weight.numel()
    in_attention = 2 * anatomy.width * anatomy.layers
    return 2 * (len(tree) * in_layers + len(predicting) * in_head + pairs * in_attention)


def _fastest_product(dtype, device):
    """One large product, on a CPU with the weight in oneDNN's own layout, which is faster than torch.mm."""
    import torch

    size = 2048 if device == "cpu" else 8192
    rows, weight = (torch.randn(count, size, dtype=dtype, device=device) for count in (size // 2, size))
    if device == "cpu":
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, len(rows))

    def multiply():
        if device == "cpu":
            return torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")
        return rows @ weight.T

    multiply()
    return multiply, 2 * len(rows) * size * size


def time_probes(run: Path) -> tuple[Timing, Timing, tuple[float, float]]:
    """Ours for every layer, seed and fold. The peer's is scaled up from one seed of every fourth layer."""
    from anchorlens.probes.crossfit import crossfit, out_of_fold
    from anchorlens.probes.folds import FOLDS
    from anchorlens.probes.intervals import auroc

    opened = anchorlens.Run(run)
    cell = opened.cell()
    layers = [states.contiguous() for states in opened.states()[cell.probed].unbind(1)]
    crossfit(layers[0], cell.correct, cell.folds)
    ours, fits = clock(lambda: [crossfit(states, cell.correct, cell.folds) for states in layers])
    sampled, folds, problems = range(1, len(layers), 4), cell.folds[0], []
    for layer, fold in product(sampled, range(FOLDS)):
        inner = folds[folds != fold] == (fold + 1) % FOLDS
        split = [(np.flatnonzero(~inner), np.flatnonzero(inner))]
        problems.append((layers[layer].float().numpy()[folds != fold], cell.correct[folds != fold], split))
    theirs, probes = _scikit_learn(problems)
    areas = []
    for rank, layer in enumerate(sampled):
        features = layers[layer].float()
        scores = np.stack(
            [probe.decision_function(features.numpy()) for probe in probes[rank * FOLDS :][:FOLDS]]
        )
        both = (fits[layer].linear.logits(features).numpy()[:FOLDS], scores)
        areas.append([auroc(out_of_fold(one, folds[None])[0], cell.correct) for one in both])
    return ours, theirs * (len(cell.folds) * len(layers) / len(sampled)), tuple(np.mean(areas, axis=0))


def time_probe_search(run: Path) -> Timing:
    """A tuned probe for each site and layer of each training fold, scaled up from one fold and site."""
    from anchorlens.config import SITES
    from anchorlens.probes.folds import FOLDS, SEEDS

    opened = anchorlens.Run(run)
    cell = opened.cell()
    training = cell.folds[0] != 0
    layers = opened.states()[cell.probed][training].float().numpy().swapaxes(0, 1)
    timing, _ = _scikit_learn([(features, cell.correct[training], FOLDS) for features in layers])
    return timing * (SEEDS * FOLDS * len(SITES))


def _scikit_learn(problems) -> tuple[Timing, list]:
    """A process for each core: threads make so small a fit many times slower."""
    from joblib import Parallel, delayed, parallel_config
    from joblib.externals.loky import get_reusable_executor

    with parallel_config("loky", inner_max_num_threads=1), Parallel(-1, max_nbytes=None) as parallel:
        for _ in range(2):  # The first round starts the processes.
            timing, probes = clock(parallel, [delayed(_tuned_probe)(*problem) for problem in problems])
    get_reusable_executor().shutdown()
    return Timing(timing.seconds), probes


def _tuned_probe(features, labels, splits):
    """Each strength starts from the solution for the one before, and log loss chooses."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from anchorlens.probes.crossfit import STRENGTHS

    warnings.simplefilter("ignore", FutureWarning)
    options = {"class_weight": "balanced", "scoring": _balanced_log_likelihood, "max_iter": 1000}
    probe = LogisticRegressionCV(Cs=list(STRENGTHS), cv=splits, **options)
    return make_pipeline(StandardScaler(), probe).fit(features, labels)


def _balanced_log_likelihood(probe, features, labels) -> float:
    logits, right = probe.decision_function(features), labels > 0
    return -np.logaddexp(0, -logits[right]).mean() - np.logaddexp(0, logits[~right]).mean()


def time_experiments(case, run: Path, names: str) -> tuple[dict[str, Timing], dict[str, int]]:
    """Each experiment's time, and how many samples went through each stage."""
    from anchorlens.experiments import EXPERIMENTS, detectors
    from anchorlens.pipeline.stages import StoredStages

    timings, samples = {}, {}

    def timed(name, function):
        def run_timed(*arguments):
            timings[name], rows = clock(lambda: list(function(*arguments) or ()))
            return rows

        return run_timed

    def counted(stages, name, work, items, through_model=StoredStages.through_model):
        samples[name] = len(items)
        return through_model(stages, name, work, items)

    EXPERIMENTS.update({name: one._replace(run=timed(name, one.run)) for name, one in EXPERIMENTS.items()})
    detectors.run, StoredStages.through_model = timed("detectors", detectors.run), counted
    anchorlens.study(**vars(case), experiments=names, out=run)
    return timings, samples


def time_further_steps(case, run: Path) -> dict[str, Timing]:
    from timings import peers

    opened = anchorlens.Run(run)
    return peers.time_further_steps(case, opened.cell(), opened.curves.filter(metric="saliency")["layer"][0])
