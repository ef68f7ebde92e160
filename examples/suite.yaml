# Three models on three tasks, in one table. The rows are made up, and model-written.
name: release
baseline: medium
rank: true
percent: true
gate: average>=0.4
tasks:
  sums:
    input: solutions.jsonl
    reference: answer
    extract: '(?m)^Answer: (.*)$'
    metrics: numeric_match
  orders: {input: orders.jsonl, metrics: [json_match, json_valid]}
  tickets: {input: tickets.csv, metrics: [accuracy, f1]}
