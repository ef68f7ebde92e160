input: impressions.csv
truth: clicks.csv
unlabelled: skip
reference: clicked
where: NOT is_bot
weight: w
system-per-column: [champion, challenger]
metrics:
  - auc
  - average_precision
  - calibration
  - {metric: "recall:at_fpr=0.1", as: caught}
slice: ["at:by=day", "age:bins=30/50"]
timezone: Asia/Tokyo
baseline: champion
gate: auc:non-inferior=0.01
