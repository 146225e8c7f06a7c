"""Timings of a study's parts. Each runs in a process of its own, and imports its libraries there."""

import warnings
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
    product, product_work = _fastest_product(getattr(torch, case.dtype), case.device)
    step, steps, rates = Session.step, [], []

    def timed_step(session):
        timing, finished = clock(step, session)
        steps.append(timing)
        # The machine's speed drifts, so its rate is taken after every pass.
        rates.append(product_work / clock(product)[0].seconds)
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

    def product():
        if device == "cpu":
            return torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")
        return rows @ weight.T

    product()
    return product, 2 * len(rows) * size * size


def time_probes(run: Path) -> tuple[Timing, Timing, tuple[float, float]]:
    """Ours for every layer, seed and fold. scikit-learn's is scaled up from one seed of two layers."""
    from anchorlens.probes.crossfit import crossfit, out_of_fold
    from anchorlens.probes.folds import FOLDS
    from anchorlens.probes.intervals import auroc

    opened = anchorlens.Run(run)
    cell = opened.cell()
    layers = [states.contiguous() for states in opened.states()[cell.probed].unbind(1)]
    ours, fits = clock(lambda: [crossfit(states, cell.correct, cell.folds) for states in layers])
    sampled, folds = (len(layers) // 4, 3 * len(layers) // 4), cell.folds[0]
    theirs, areas = Timing(0), []
    for layer in sampled:
        features, scores = layers[layer].float().numpy(), np.empty(len(folds))
        for fold in range(FOLDS):
            training, inner = folds != fold, folds[folds != fold] == (fold + 1) % FOLDS
            split = [(np.flatnonzero(~inner), np.flatnonzero(inner))]
            timing, probe = clock(_tuned(split).fit, features[training], cell.correct[training])
            theirs, scores[~training] = theirs + timing, probe.decision_function(features[~training])
        own = out_of_fold(fits[layer].linear.logits(layers[layer]).numpy(), cell.folds)[0]
        areas.append([auroc(own, cell.correct), auroc(scores, cell.correct)])
    return ours, theirs * (len(cell.folds) * len(layers) / len(sampled)), tuple(np.mean(areas, axis=0))


def time_probe_search(run: Path) -> Timing:
    """A tuned probe for each site and layer of each training fold, scaled up from three."""
    from anchorlens.config import SITES
    from anchorlens.probes.folds import FOLDS, SEEDS

    opened = anchorlens.Run(run)
    cell = opened.cell()
    training = cell.folds[0] != 0
    layers = opened.states()[cell.probed][training].float().numpy().swapaxes(0, 1)
    sampled = layers[[0, len(layers) // 2, -1]]
    timings = [clock(_tuned(FOLDS).fit, features, cell.correct[training])[0] for features in sampled]
    return sum(timings, Timing(0)) * (SEEDS * FOLDS * len(SITES) * len(layers) / len(sampled))


def _tuned(splits):
    """Each strength starts from the solution for the one before."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from anchorlens.probes.crossfit import STRENGTHS

    warnings.simplefilter("ignore", FutureWarning)
    options = {"class_weight": "balanced", "scoring": "roc_auc", "max_iter": 1000}
    return make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=list(STRENGTHS), cv=splits, **options))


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
