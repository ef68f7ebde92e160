# Is the new translation system at least as good as the old one?
# The sentences are model-written. Paths are relative to this file.
input: translations.jsonl
metrics: [bleu, chrf, rougeL]
slice: domain
baseline: old
gate: bleu:no-regression
out: ../results
per-row: true

# So small a file needs no cluster; these two lines show one at work.
workers: 2
partition-rows: 12

# For `saiten serve`.
schedule: "0 3 * * *"
timezone: Asia/Tokyo
