"""From merged sums to scores, intervals, paired tests and gates."""
