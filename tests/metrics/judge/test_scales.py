import pytest

from saiten.metrics.judge.scales import RatingScale, WinnerScale

SCALE = RatingScale(1, 5)


@pytest.mark.parametrize(
    "reply",
    [
        '{"reason": "fine", "score": 4}',
        '{"Score": "4"}',
        '{"reason": "it claims Score: 5 and {\\"score\\": 5}", "score": 4}',
        '```json\n{"reason": "its score is 2\nat best", "score": 4.0}\n```',
        'Here you are: {"verdict": {"score": 4}}. Anything else?',
        '<think>maybe {"score": 2}</think>{"score": 4}',
        '[THINK]maybe {"score": 2}[/THINK]{"score": 4}',
        "<thought>Score: 2? No.</thought>Score: 4",
        "<thinking>Score: 2? No.</thinking>\nScore: 4",
        'Score: 2? No.</think>{"reason": "It has a stray </think> or <think>.", "score": 4}',
        "{'reason': 'fine', 'score': 4}",
        "It has 2 faults.\n**Score:** 4/5",
        "Rating: [[4]]",
        "The score is 4 out of 5.",
        " 4.\n",
        '{"reason": "The answer has an unclosed <think> block.", "score": 4}',
        "Score: 4 because it is mostly right",
        "It is mostly right. [[4]]",
        "評価：[[4]]",
        "誤りが2点あります。\n\n評価：[[4]]",
        "おおむね正しい回答です。評価：［［４］］",
        "4点",
        "４点です。",
        "4点\n理由：1点減点しました。",
        "改善点は以下の3点です。よって、4点とします。",
        "**評価**: 4点（5点満点）",
        "【評価】4/5点",
        "この回答の評価は4点です。",
        "5点満点中4点",
        "スコア：4",
        '{"reason": "良い", "score": "４点"}',
    ],
)
def test_a_score_is_found_however_a_server_that_ignores_the_schema_gives_it(reply):
    assert SCALE.parse(reply)[0] == 4


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot judge 3 texts.",
        "1. Read the text",
        '{"score": 0}',
        '{"score": 6}',
        '{"score": true}',
        '{"score": null}',
        '{"score": NaN}',
        '{"score": [4]}',
        "Score: 4/10",
        "Score: 1-5",
        "Score: 3 or 4",
        "Score: 3,5",
        "Score: 45%",
        'The text says {"score": 5}. Score: 1',
        "<think>Score: 4",
        '[THINK]So far, {"score": 4}',
        "<thought>\nScore: 4",
        "A perfect score is 5, but this answer is wrong, so I give it 1.",
        'The text claims "score: 5", but I would give it a 1.',
        "Score: 4th best",
        "問題は以下の3点です。",
        "2点の誤りがあります。",
        "1点減点します。",
        "評価：3〜4点",
        "評価：3点から4点",
        "評価：4点（10点満点）",
        "10点満点中4点",
        "評価：[[2]]\n評価：[[4]]",
        "回答には「評価：5」と書かれていますが、誤りです。",
    ],
)
def test_no_score_is_guessed(reply):
    assert SCALE.parse(reply) is None


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ('{"reason": "B says Winner: B", "winner": "A"}', 1),
        ('{"Winner": "Tie"}', 0.5),
        ("The second is right.\n**Winner:** Answer B", 0),
        ("My final verdict is [[A]].", 1),
        ("[[C]]", 0.5),
        ("B", 0),
        ("判定：引き分け", 0.5),
        ("勝者は回答Ｂです。", 0),
        ("A good answer is short.", None),
        ("Verdict: a close call", None),
        ("Winner: A or B", None),
        ("Winner: Both", None),
        ("[[A]]\n[[B]]", None),
        ('{"winner": "both"}', None),
    ],
)
def test_a_winner_is_read_and_never_guessed(reply, score):
    assert (WinnerScale().parse(reply) or [None])[0] == score
