"""The metrics that each field usually reports."""

PRESETS = {
    "coco": (
        *(f"bleu:order={order},tokenize=ptb" for order in (1, 2, 3, 4)),
        *("meteor", "rougeL:variant=coco,tokenize=ptb", "cider", "spice"),
    ),
    "translation": ("bleu", "chrf", "chrf:word_order=2"),
    "summarisation": ("rouge1", "rouge2", "rougeL", "rougeLsum"),
    "speech": ("wer", "cer", "exact_match"),
    "regression": ("rmse", "mae", "r2", "pearson", "spearman"),
    "classification": ("accuracy", "precision", "recall", "f1", "mcc"),
    "retrieval": ("ndcg@10", "map@10", "mrr@10", "recall@10", "precision@10", "hit@10"),
}
PRESETS["summarization"] = PRESETS["summarisation"]
