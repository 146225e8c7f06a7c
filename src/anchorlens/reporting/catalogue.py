"""Every figure, described once: what it plots and how to read it. A new figure is one entry here."""

from dataclasses import dataclass, field, replace

from anchorlens.reporting.names import BLUE, GREEN, GREY, ORANGE, PATHWAYS, PINK, PREDICTIONS, VERMILION, WINE

# Dash patterns, in line widths.
SOLID: tuple[float, ...] = ()
DASHED, DOTTED, DASH_DOT = (3.5, 1.8), (1.0, 1.5), (5.0, 1.5, 1.0, 1.5)


@dataclass(frozen=True)
class Group:
    """The look of one group's line. Its colour counts only where a panel holds a single data set."""

    label: str
    dash: tuple[float, ...] = SOLID
    colour: str = BLUE


PATHWAY_GROUPS = {
    "q_anchored": Group(PATHWAYS["q_anchored"]),
    "a_anchored": Group(PATHWAYS["a_anchored"], DASHED, VERMILION),
}


@dataclass(frozen=True)
class Plot:
    """One metric in one stratum: a row of panels."""

    metric: str
    y_label: str
    y_covers: tuple[float, ...] = ()
    """Values that the axis reaches, whatever the data."""
    x_label: str = "Layer"
    x_covers: tuple[float, ...] = ()
    stratum: str = "all"
    subtitle: str = ""
    guide: tuple[float, float] | None = None
    """Intercept and slope of a faint line that marks chance, no change or perfection."""
    dots: bool = False
    """One dot for each data set and group, in place of lines."""
    shared_axes: bool = True


@dataclass(frozen=True)
class FigureSpec:
    name: str
    section: str
    title: str
    caption: str
    plots: tuple[Plot, ...]
    groups: dict[str, Group] = field(default_factory=PATHWAY_GROUPS.copy)
    """Empty where the table names them, as it does the detectors."""
    panel_per_data: bool = False
    always_with: str | None = None
    """The experiment whose runs get this figure even when it has no points."""
    backdrop: str | None = None
    """A group that is there for comparison, and alone is no reason to draw the figure."""


SECTIONS = {
    "main": "The main figures",
    "prediction": "The same, within each predicted class",
    "probe": "How good the probes are",
    "controls": "Controls",
    "further": "Further experiments",
    "detectors": "Detectors",
}
_PERCENT, _CHANCE, _ZERO, _DIAGONAL = (0, 100), (0.5, 0), (0, 0), (0, 1)
_ACCURACY = Plot("answer_accuracy", "Answer accuracy (%)", _PERCENT)
_IDK = Plot("idk_rate", "I-don't-know rate (%)", _PERCENT)
_DELTA = Plot("delta_p", "ΔP (points)", (-80, 0), guide=_ZERO)
_AUROC = Plot("probe_auroc", "AUROC", (0.5, 1), guide=_CHANCE)
_SHUFFLED = Group("Probe on shuffled labels", DOTTED, GREY)

_BY_PATHWAY = (
    FigureSpec(
        "answer_accuracy", "main", "Answer accuracy",
        "The share of correct responses among the samples of each pathway, as that layer's probe splits "
        "them. The paper finds the solid lines well above the dashed: Q-Anchored facts are those that the "
        "model knows.",
        (_ACCURACY,), always_with="pathways",
    ),
    FigureSpec(
        "idk_rate", "main", "I-don't-know rate",
        "Each question is asked again, with leave to say “I don't know”; the lines show how often the "
        "model does. The paper finds the dashed lines above the solid.",
        (_IDK,), always_with="idk",
    ),
    FigureSpec(
        "delta_p", "main", "ΔP under knockout",
        "How far the knockout moves the probe's probability for the class that it had predicted. Near 0, "
        "the probe did not need the question. Q-Anchored lines must lie below 0, because a flip is what "
        "defines them: look at how far, and from which layer.",
        (_DELTA,), always_with="pathways",
    ),
    FigureSpec(
        "pathway_share", "main", "Share of each pathway",
        "The share of samples whose prediction the knockout flips (Q-Anchored) or leaves (A-Anchored). "
        "The two lines of a data set add up to 100%.",
        (Plot("pathway_share", "Share of samples (%)", _PERCENT),),
    ),
    FigureSpec(
        "popularity", "further", "Popularity",
        "The mean popularity of the questions in each pathway, for data sets that give one. A step of 1 is "
        "ten times as popular. The paper finds Q-Anchored facts more popular.",
        (Plot("popularity", "Mean log10 popularity"),),
    ),
    FigureSpec(
        "answer_only", "further", "The response alone",
        "How far the probe's probability for its predicted class moves when the model sees the response "
        "with no question. The paper finds a large change for Q-Anchored samples and a small one for "
        "A-Anchored.",
        (Plot("answer_only", "ΔP (points)", (0,), guide=_ZERO),),
    ),
    FigureSpec(
        "patching", "further", "Patching",
        "How often the prediction flips when the exact question tokens are replaced by another sample's "
        "and the response is kept. The controls replace other tokens. The paper finds 60–75% for "
        "Q-Anchored, 10–35% for A-Anchored and at most 13% for the control.",
        (Plot("patching", "Flip rate (%)", _PERCENT),),
        PATHWAY_GROUPS | {
            "q_anchored_control": Group("Q-Anchored, other tokens", DOTTED),
            "a_anchored_control": Group("A-Anchored, other tokens", DASH_DOT, ORANGE),
        },
        panel_per_data=True,
    ),
    FigureSpec(
        "awareness", "further", "Awareness",
        "How well a second probe tells a sample's pathway from its clean state (0.5 is chance). It shows "
        "something new only where it beats the dashed line, which uses nothing but the first probe's score.",
        (replace(_AUROC, metric="awareness"),),
        {"all": Group("State"), "clean_score": Group("Clean score alone", DASHED)},
    ),
)  # fmt: skip


def _detector_figure(
    title: str, metric: str, x_label: str, y_label: str, guide: tuple[float, float] | None, caption: str
) -> FigureSpec:
    plot = Plot(metric, y_label, _PERCENT, x_label, _PERCENT, guide=guide)
    return FigureSpec(metric, "detectors", title, caption, (plot,), {}, panel_per_data=True)


_OTHERS = (
    FigureSpec(
        "probe_auroc", "probe", "Probe AUROC",
        "How well each layer's probe tells correct from hallucinated responses that it was not fitted on: "
        "0.5 is chance and 1 is perfect. Where it is near chance, that layer's pathways mean little.",
        (_AUROC,), {"all": Group("Probe")}, always_with="pathways",
    ),
    FigureSpec(
        "probe_auroc_controls", "probe", "The probe against simpler explanations",
        "Where a line marked “alone” nears the probe's, its skill can be had without judging the response. "
        "“Within a relation” and “without yes/no” are the same probe with a shortcut closed, so they should "
        "stay high. Shuffled labels should stay near 0.5.",
        (_AUROC,),
        {
            "all": Group("Probe"),
            "question_state": Group("Question's state alone", DASHED, VERMILION),
            "within_relation": Group("Within a relation", DASH_DOT, GREEN),
            "without_yes_no": Group("Without yes/no questions", DOTTED, PINK),
            "relation_only": Group("Relation alone", DASHED, WINE),
            "response_length": Group("Response length alone", DASH_DOT, ORANGE),
            "shuffled_labels": _SHUFFLED,
        },
        panel_per_data=True, backdrop="all",
    ),
    FigureSpec(
        "flip_rate", "controls", "Do the exact tokens matter more than others?",
        "How often the prediction flips when exact question tokens are blocked, against as many of the "
        "question's other tokens. The empty knockout blocks nothing, so its flips are numerical noise. "
        "The probe on shuffled labels shows how often the knockout flips a probe that knows nothing.",
        (Plot("flip_rate", "Flip rate (%)", (0, 10)),),
        {
            "exact_tokens": Group("Exact tokens"),
            "other_tokens": Group("Other tokens", DASHED, VERMILION),
            "empty_knockout": Group("Empty knockout", DASH_DOT, GREEN),
            "shuffled_labels": _SHUFFLED,
        },
        panel_per_data=True,
    ),
    FigureSpec(
        "reliance", "controls", "The main figures without a probe's split",
        "Reliance is how much of the response's log-probability the knockout takes away. Samples are split "
        "at its median, with no probe involved. If the pathways are real, high reliance should look like "
        "Q-Anchored and low like A-Anchored.",
        (replace(_ACCURACY, dots=True), replace(_IDK, dots=True), replace(_DELTA, y_covers=(0,))),
        {"high_reliance": Group("High reliance"), "low_reliance": Group("Low reliance", DASHED)},
    ),
    FigureSpec(
        "popularity_distribution", "further", "Distribution of popularity",
        "How each pathway's questions spread from obscure (left) to popular (right), at the best layer.",
        (Plot("popularity_distribution", "Share of the pathway (%)", (0,), "log10 popularity"),),
    ),
    FigureSpec(
        "saliency", "further", "Saliency",
        "How much the probe's loss depends on attention to the exact question tokens, as a density over "
        "samples. The paper finds two peaks: one near zero, and one well above it.",
        (Plot("saliency", "Density", (0,), "Saliency", shared_axes=False),),
        {
            "to_exact_answer": Group("To the exact answer"),
            "to_all_later": Group("To all later tokens", DASHED, VERMILION),
        },
        panel_per_data=True,
    ),
    _detector_figure(
        "ROC", "detector_roc", "False-positive rate (%)", "True-positive rate (%)", _DIAGONAL,
        "For every threshold, the share of wrong responses that are flagged against the share of correct "
        "ones that are flagged too. Nearer the top left is better; the diagonal is chance.",
    ),
    _detector_figure(
        "Reliability", "detector_reliability", "Predicted wrong (%)", "Observed wrong (%)", _DIAGONAL,
        "The predicted risk against the share of responses that were wrong. On the diagonal, the "
        "probabilities can be taken at their word.",
    ),
    _detector_figure(
        "Risk against coverage", "detector_risk_coverage", "Responses kept (%)", "Wrong among kept (%)", None,
        "Keep the responses that look safest and refuse the rest: the share of wrong ones among those "
        "kept. Lower is better. At 100% kept, it is the model's own error rate.",
    ),
)  # fmt: skip

_USUAL_READING = "If solid and dashed lines come together here, their distance was due to the prediction."
_READINGS = {
    "pathway_share": "If one class is nearly all Q-Anchored and the other nearly all A-Anchored, the split "
    "only repeats the prediction.",
    "delta_p": "If the knockout pushes all states one way, ΔP is mostly negative in one class and positive "
    "in the other.",
    "awareness": "A solid line near 0.5 means that the state told the prediction, not the pathway.",
}


def _by_prediction(spec: FigureSpec) -> FigureSpec:
    return FigureSpec(
        f"{spec.name}_by_prediction",
        "prediction" if spec.section == "main" else spec.section,
        f"{spec.title}, by prediction",
        f"“{spec.title}” again, among samples to which the probe gave the same clean prediction. "
        + _READINGS.get(spec.name, _USUAL_READING),
        tuple(replace(spec.plots[0], stratum=key, subtitle=words) for key, words in PREDICTIONS.items()),
        spec.groups,
    )


FIGURES = (*(figure for spec in _BY_PATHWAY for figure in (spec, _by_prediction(spec))), *_OTHERS)
