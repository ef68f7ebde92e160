name: delivery-time
input: deliveries.csv
where: day = '{date}'
reference: minutes
metrics: [mae]
slice: region
baseline: last:7
gate:
  - gate: mae:no-regression
    slices: [{}, region]
out: ../results
