import saiten

result = saiten.score("examples/translations.jsonl", ["bleu", "chrf"], per_row=True)
print(result)

best = result["bleu", "new"]
assert best.ci_low < best.value < best.ci_high
worst_rows = result.rows.filter(metric="chrf").sort("value").head(5)


frame = {"target": [1, 2, 3], "prediction": [1, 2, 6]}
saiten.score(frame, "mae", out="results", name="demand", date="2026-12-01")

assert saiten.load("results", name="demand")["mae"].value == 1
assert saiten.history("results", name="demand")["value"].to_list() == [1]
