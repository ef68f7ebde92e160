"""The language that the references show, and the tokenizers that cannot find their words."""

import sys

import polars as pl
import pytest
import sacrebleu

import saiten
from saiten.metrics import InputError
from support.data import real

JAPANESE = [
    ("猫がソファの上で静かに眠っている。", "猫がソファの上で静かに寝ている。"),
    ("明日は雨が降るでしょう。", "明日は雨が降るそうです。"),
]
CHINESE = [("火车已经到了北京。", "火车已经离开北京。"), ("我们明天去公园。", "我们今天去公园。")]
SPLIT = [("猫 が ソファ で 眠って いる", "猫 が ソファ で 寝て いる")]
GERMAN = [("Der Hund schläft im Garten.", "Der Hund schläft im Hof.")]
KOREAN = [
    ("오늘은 날씨가 정말 좋아서 공원에 갔습니다", "오늘은 날씨가 정말 좋아서 공원을 걸었습니다")
]
THAI = [("ฉันชอบกินข้าวผัดกับไข่ดาว", "ฉันชอบกินข้าวผัดกับไข่เจียว")]
COUNT_WORDS = ["bleu", "ter", "meteor", "cider", "wer", "token_f1"]


def score(pairs, metrics, columns=(), **settings):
    said, true = zip(*pairs, strict=True)
    rows = {"prediction": list(said), "reference": list(true), **dict(columns)}
    return saiten.score(rows, metrics, ci=False, **settings)


def signed(result):
    return [(found.value, found.signature) for found in result.score_list]


@pytest.mark.parametrize(("pairs", "code"), [(JAPANESE, "ja"), (CHINESE, "zh")])
def test_the_inferred_language_scores_as_the_given_one_and_is_noted_once(pairs, code):
    metrics = [*COUNT_WORDS, "rouge1", "chrf", "cer", "exact_match:normalizer=squad"]
    inferred, given = score(pairs, metrics, partition_rows=1), score(pairs, metrics, language=code)
    assert signed(inferred) == signed(given)
    assert [f"--language {code}" in note for note in inferred.warnings] == [True]
    assert given.warnings == []


@pytest.mark.parametrize(("pair", "tokenizer"), [("en-ja", "ja-mecab"), ("en-zh", "zh")])
def test_wmt_gets_sacrebleus_score_for_its_language_however_it_is_sliced(pair, tokenizer):
    table = pl.read_parquet(real(f"mt_wmt23_{pair}.parquet")).filter(system="ONLINE-B").head(600)
    table = table.with_columns(document=pl.col("id") // 3)
    whole = saiten.score(table, "bleu", ci=False, slice="document").score_list[0]
    references = [table["references"].list.first().to_list()]
    theirs = sacrebleu.corpus_bleu(table["prediction"].to_list(), references, tokenize=tokenizer)
    assert whole.value == pytest.approx(theirs.score / 100)


@pytest.mark.parametrize("order", [1, -1])
def test_rows_without_kana_do_not_make_japanese_chinese_wherever_they_lie(order):
    pairs = [("東京都庁", "東京都"), ("NHK", "NHK"), ("1964", "1964"), *JAPANESE * 2][::order]
    assert "|tokenize=ja-mecab|" in score(pairs, "bleu", partition_rows=1)["bleu"].signature


def test_a_system_that_answers_in_japanese_does_not_change_the_language():
    result = score([(JAPANESE[0][0], GERMAN[0][1])], "bleu")
    assert (result["bleu"].value, result.warnings) == (0, [])
    assert "|tokenize=13a|" in result["bleu"].signature


def test_a_metric_that_needs_no_language_gets_no_note():
    assert score(JAPANESE, ["chrf", "bleu:tokenize=char"]).warnings == []


def test_a_missing_extra_is_named_when_the_language_is_inferred(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipadic", None)
    with pytest.raises(InputError, match=r"'ja' extra.*pip install"):
        score(JAPANESE, "bleu")


def test_a_metric_for_english_says_which_language_it_found():
    with pytest.raises(InputError, match=r"read as Japanese.*rules for English"):
        score(JAPANESE, "wer:normalizer=whisper")


def test_text_that_is_split_already_is_counted_by_those_words():
    result = score(SPLIT, ["rouge1", "bleu:order=1", "wer"])
    assert [found.value for found in result.score_list] == pytest.approx([5 / 6, 5 / 6, 1 / 6])


def test_split_references_are_split_again_for_predictions_that_are_not():
    [(_, true)] = SPLIT
    assert score([(true.replace(" ", ""), true)], "rouge1")["rouge1"].value > 0.8


@pytest.mark.parametrize("metric", COUNT_WORDS)
@pytest.mark.parametrize("language", [None, "de", "ja"])
def test_a_table_of_two_scripts_is_refused_by_metrics_that_count_words(metric, language):
    with pytest.raises(InputError, match=r"of the 8 rows.*where="):
        score(GERMAN * 6 + JAPANESE, metric, language=language, partition_rows=3)


def test_japanese_beside_chinese_is_refused():
    with pytest.raises(InputError, match="tokenize=char"):
        score(JAPANESE + CHINESE, "bleu")


@pytest.mark.parametrize(
    ("metric", "settings"),
    [("bleu", {"slice": "lp"}), ("bleu:per=lp", {}), ("bleu", {"system": "lp"})],
)
def test_a_few_japanese_rows_are_refused_only_where_they_get_a_score_of_their_own(metric, settings):
    pairs, columns = GERMAN * 40 + JAPANESE, {"lp": ["de"] * 40 + ["ja"] * 2}
    assert score(pairs, "bleu", columns).warnings == []
    with pytest.raises(InputError, match="2 of the 2 rows"):
        score(pairs, metric, columns, **settings)


def test_a_slice_of_latin_terms_in_a_japanese_table_is_scored():
    pairs, kinds = JAPANESE * 5 + [("NHK", "NHK")] * 4, ["text"] * 10 + ["name"] * 4
    result = score(pairs, "rouge1", {"kind": kinds}, slice="kind", language="ja")
    assert [s.value for s in result.score_list if s.slice == {"kind": "name"}] == [1]


def test_rouge_keeps_its_default_tokenizer_on_mixed_text():
    result = score(GERMAN * 3 + JAPANESE, "rouge1")
    assert ("|tokenize=unicode|" in result["rouge1"].signature, result.warnings) == (True, [])


@pytest.mark.parametrize("metric", [*COUNT_WORDS, "rouge1"])
def test_thai_is_refused_until_it_is_split(metric):
    with pytest.raises(InputError, match="Thai, Lao, Khmer or Burmese"):
        score(THAI, metric)
    split = [("ฉัน ชอบ กิน ข้าวผัด", "ฉัน ชอบ กิน ไข่"), ("แมว นอน บน โซฟา", "แมว นอน บน พื้น")]
    assert 0 < score(split, metric).score_list[0].value < 10


@pytest.mark.parametrize("text", ["ຂ້ອຍມັກກິນເຂົ້າໜຽວກັບປາ", "ខ្ញុំចូលចិត្តញ៉ាំបាយឆា", "ကျွန်တော်ထမင်းစားချင်တယ်"])
def test_lao_khmer_and_burmese_are_refused_like_thai(text):
    with pytest.raises(InputError, match="cer counts characters"):
        score([(text, text)], "wer")


def test_korean_is_refused_by_bleu_alone():
    with pytest.raises(InputError, match=r"holds Korean.*tokenize="):
        score(KOREAN, "bleu")
    result = score(KOREAN, ["wer", "rouge1"])
    assert [found.value for found in result.score_list] == pytest.approx([1 / 3, 2 / 3])


@pytest.mark.parametrize("pairs", [JAPANESE, GERMAN + JAPANESE, KOREAN, THAI])
@pytest.mark.parametrize(
    ("metric", "settings"), [("bleu:tokenize=13a", {}), ("bleu", {"as_is": "language"})]
)
def test_a_setting_gives_sacrebleus_default_on_any_text(pairs, metric, settings):
    result, (said, true) = score(pairs, metric, **settings), zip(*pairs, strict=True)
    theirs = sacrebleu.corpus_bleu(said, [true]).score / 100
    assert (result.score_list[0].value, result.warnings) == (pytest.approx(theirs), [])


@pytest.mark.parametrize("metric", ["ter:asian_support=false", "token_f1:normalizer=squad"])
def test_the_options_that_a_refusal_names_settle_it(metric):
    with pytest.raises(InputError, match=metric.partition(":")[2]):
        score(GERMAN + JAPANESE, metric.partition(":")[0])
    assert score(GERMAN + JAPANESE, metric).warnings == []


@pytest.mark.parametrize("code", ["lp", "lang", "japanese", "xx", "en-ja", "de_en"])
def test_what_is_no_languages_code_is_refused(code):
    with pytest.raises(saiten.SaitenError, match="language"):
        score(GERMAN, "chrf", language=code)


@pytest.mark.parametrize(
    ("code", "tokenizer"),
    [
        *((code, "ja-mecab") for code in ("ja-JP", "JA", "jpn", "jp", "jpn_Jpan", "ja_XX")),
        *((code, "zh") for code in ("zh-TW", "zh-cn", "zh-tw", "zho_Hans", "cmn")),
        *((code, "13a") for code in ("pt-br", "en-us", "de-de", "de-at", "fr-ca", "es-419", "fil")),
    ],
)
def test_a_code_may_have_three_letters_a_script_or_a_region(code, tokenizer):
    assert f"|tokenize={tokenizer}|" in score([("1", "1")], "bleu", language=code)["bleu"].signature


def test_split_text_gets_one_note_whatever_the_metrics_make_of_it():
    pairs = [("我们 明天 去 公园", "我们 今天 去 公园")]
    result = score(pairs, ["wer", "cer", "rouge1"])
    [note] = result.warnings
    assert "split into words already" in note
    assert (result["wer"].value, result["rouge1"].value) == (0.25, 0.75)


def test_han_characters_that_both_languages_have_are_not_called_chinese():
    [note] = score([("東京", "東京"), ("大阪", "大阪府")], "token_f1").warnings
    assert "may be Japanese or Chinese" in note


@pytest.mark.parametrize("codes", [("de", "ja"), (1, 2)])
@pytest.mark.parametrize(("metric", "settings"), [("bleu", {"group": "lp"}), ("wer:per=lp", {})])
def test_a_japanese_group_is_refused_as_a_slice_is(codes, metric, settings):
    pairs, columns = GERMAN * 40 + JAPANESE, {"lp": [codes[0]] * 40 + [codes[1]] * 2}
    with pytest.raises(InputError, match="2 of the 2 rows"):
        score(pairs, metric, columns, partition_rows=7, **settings)
    assert score(pairs, "bleu:tokenize=char", columns, group="lp").warnings == []


def test_one_quotation_among_many_groups_is_scored():
    assert (
        score(GERMAN * 199 + JAPANESE[:1], "bleu", {"n": [*range(200)]}, group="n").warnings == []
    )
