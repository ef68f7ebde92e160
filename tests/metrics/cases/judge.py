from statistics import mean

from hypothesis import strategies as st

from support.harness import Case, tables
from support.judge import ScriptedJudge

# A 9 is off the scale, so its row is skipped.
MARKED = st.builds("{} #{}".format, st.sampled_from(["a", "{{x}}", "猫"]), st.sampled_from("1359"))


def mean_mark(table):
    marks = [int(text[-1]) for text in table["prediction"] if text[-1] != "9"]
    return mean(marks) if marks else None


CASES = [
    Case(ScriptedJudge().metric(max_failed=1), tables(prediction=MARKED), mean_mark, examples=5)
]
