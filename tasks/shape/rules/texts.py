"""The rules about texts, their languages and their words."""

from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {}
WHILE_MEASURING: list[type[Rule]] = []
TALLIES = [
    Tally(
        "unspaced_answers",
        "Rows of Chinese or Japanese answers, compared by SQuAD's English rules: {count}. "
        "To compare them character by character, pass --language ja or normalizer=jsquad.",
        above=0.5,
    ),
    Tally(
        "small_corpus",
        "Rows whose CIDEr is weighed by a corpus of fewer than ROWS rows, too few to tell "
        "rare words from common ones: {count}. Save a larger corpus's frequencies with "
        "cider:save_frequencies=FILE, and score with cider:frequencies=FILE.",
    ),
    Tally(
        "are_graphs",
        "Rows whose prediction is a scene graph, which spice parsed as a caption: {count}. "
        "Use spice:graphs=true.",
    ),
    Tally(
        "not_english",
        "Rows whose prediction is not in Latin letters: {count}. spice parses only English, "
        "whatever --language says, so its score means little.",
        above=0.5,
    ),
    Tally(
        "unspaced",
        "Rows of Chinese or Japanese text, scored with a tokenizer that splits on spaces: {count}. "
        "Unless the text is already split into words, pass --language zh or --language ja "
        "and leave the tokenize option unset.",
        above=0.5,
    ),
]
