input: sales.csv
reference: sold
system-per-column: [old, new]
where: sold > 0
metrics:
  - wape
  - {metric: wape, per: store, as: wape_by_store}
  - bias
  - pinball:q=0.9
slice: ["day:by=week", promotion]
cluster-by: store
baseline: old
gate: wape_by_store:improves
