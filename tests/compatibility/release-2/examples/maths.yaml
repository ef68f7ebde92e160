input: solutions.jsonl
source: question
reference: answer
extract: '(?m)^Answer: (.*)$'
metrics:
  - numeric_match
  - {metric: numeric_match, per: topic, as: macro}
rank: true
percent: true
