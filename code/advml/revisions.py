"""A number for each method, raised when its behaviour changes. That retires its stored results.

A key is the name of a public function in ``attacks``, ``defences`` or ``evaluation``. Or it is that
of a module or package under ``advml``, ``advml.defences`` or ``advml.domains``, and stands for all
of it. Each key needs a golden test, which fails when the behaviour changes and the number does not.
Code without a number is safe too: any edit to it, short of a rename, retires the results.
"""

REVISIONS = {
    "fgsm": 1,
    "bim": 1,
    "pgd": 1,
    "apgd": 1,
    "carlini_wagner": 3,
    "minimal": 3,
    "universal": 2,
    "eot": 1,
    "patch": 1,
    "transfer": 1,
    "simba": 1,
    "zoo": 1,
    "decision_based": 1,
    "spatial": 1,
    "evaluate": 3,
    "square": 2,
    "adversarial_training": 2,
    "certified_training": 1,
    "verification": 1,
    "smoothing": 2,
    "regression": 1,
    "classical": 2,
    "tables": 1,
    "policy": 1,
    "evasion": 1,
    "objects": 1,
    "speech": 1,
    "text": 1,
    "language.chat": 1,
    "language.suffixes": 1,
    "language.tiny_chat": 1,
    "language.corpus": 1,
    "language.assistant": 1,
    "language.injection": 1,
    "language.canaries": 1,
    "multilabel": 1,
    "segmentation": 1,
    "embeddings": 1,
    "poisoning.datasets": 1,
    "poisoning.retraining": 1,
    "poisoning.data_check": 1,
    "poisoning.sanitising": 1,
    "poisoning.clean_label": 1,
    "poisoning.triggers": 1,
    "poisoning.backdoors": 1,
    "poisoning.neural_cleanse": 1,
    "poisoning.activation_clustering": 1,
    "fitting": 1,
    "surrogate": 1,
    "privacy": 1,
    "challenge": 1,
    "models.loading": 1,  # so that a new entry in the catalogue retires nothing
    "core": 1,  # counts only where a cell or a helper uses it directly, not through an attack
}
