import saiten

result = saiten.score({"target": [1, 2, 3], "prediction": [1, 2, 6]}, ["mae", "pearson"])
print(result)
assert result["mae"].value == 1
