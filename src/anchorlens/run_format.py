"""What the writer of a run's folder and its readers agree on."""

RUN_FORMAT = 1

LEAST_IN_A_POINT = 20
"""A point that rests on fewer samples is left empty."""

_QUALITY = "auroc low high ece n"
TABLES = {
    name: columns.split()
    for name, columns in {
        "curves": "model data metric site position layer group stratum value low high n x",
        "pathway_table": "model data site position layer prediction pathway n share accuracy",
        "verdicts": "model data site position experiment claim statistic unit value low high p_holm "
        "within_value within_low within_high n verdict note",
        "detectors": f"model data method {_QUALITY}",
        "detectors_split": f"model data method {_QUALITY}",
        "detector_differences": "model data method baseline difference low high",
        "detector_transfer": f"model method trained_on tested_on {_QUALITY}",
    }.items()
}
NUMBER_COLUMNS = {
    *("layer", "value", "low", "high", "n", "x", "share", "accuracy", "auroc", "ece", "difference"),
    *("p_holm", "within_value", "within_low", "within_high"),
}

TWO_MODES = "Reliance on the question has two modes"
EXACT_TOKENS_MATTER = "Exact tokens matter more than others"
REACTS_TO_PATCHING = "Q-Anchored samples react to patching"
NEEDS_NO_QUESTION = "A-Anchored samples need no question"
KNOWN_FACTS = "Q-Anchored facts are those the model knows"
STATE_TELLS_PATHWAY = "The state tells the pathway"
CLAIMS = {
    TWO_MODES: ("saliency",),
    EXACT_TOKENS_MATTER: ("controls",),
    REACTS_TO_PATCHING: ("patching",),
    NEEDS_NO_QUESTION: ("answer_only",),
    KNOWN_FACTS: ("pathways", "popularity", "idk"),
    STATE_TELLS_PATHWAY: ("awareness",),
}
"""The paper's claims, and the experiments that test each."""
