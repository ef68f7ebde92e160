input: rag.jsonl
source: question
metrics:
  - {metric: ndcg@3, prediction: retrieved, reference: gold, as: retrieval}
  - {metric: token_f1, prediction: choices.0.message.content, reference: answer, as: answer}
  - {metric: quantile, of: ms, q: 0.9, better: lower, as: latency}
rank: true
gate: latency<=2000
