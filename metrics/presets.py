"""The metrics that each field usually reports."""

_COCO_BLEU = tuple(f"bleu:order={order},tokenize=ptb" for order in (1, 2, 3, 4))
_COCO_REST = ("rougeL:variant=coco,tokenize=ptb", "cider", "spice")

PRESETS = {
    "coco": (*_COCO_BLEU, "meteor:variant=1.5", *_COCO_REST),
    "translation": ("bleu", "chrf", "chrf:word_order=2"),
    "summarisation": ("rouge1", "rouge2", "rougeL", "rougeLsum"),
    "speech": ("wer", "cer", "exact_match"),
    "qa": ("exact_match:normalizer=squad", "token_f1"),
    "regression": ("rmse", "mae", "r2", "pearson", "spearman"),
    "classification": ("accuracy", "precision", "recall", "f1", "mcc"),
    "retrieval": ("ndcg@10", "map@10", "mrr@10", "recall@10", "precision@10", "hit@10"),
}
PRESETS["summarization"] = PRESETS["summarisation"]
PRESETS["coco-paper"] = PRESETS["coco"]
