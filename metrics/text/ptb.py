"""Penn Treebank tokens as the COCO caption tools use them: lower case, without punctuation.

The rules describe what Stanford's tokenizer does to a stretch of text between blanks. Its few
rules that look across a blank ("1 1/2", "No. 5") are left out.
"""

import re

import pyarrow as pa

_ABBREVIATIONS = """
adj adm adv al ala alex apr ariz assn assoc asst atty attys aug ave bancorp bhd bldg blvd brig bros
calif capt cf cie cmdr co col colo comdr conn corp cos cpl ct dak dec dept det dr drs ed.d elec ens
esq est etc ext feb fla fri ft ga gen gov govs hon inc ind insp intl invt jan jos jr jul jun kan
kans ky lieut lt ltd maj mar md messrs mfg mich minn mlle mme mo mon mont mr mrs ms mt mtg natl neb
nev nov oct okla penn pfc ph ph.d plc ppty pres prof profs pte pty ptys pvt rd rep reps rev rt sen
sens sep sept seq sfc sgt spc sq sr st ste supt supts sys tel tenn thu thurs treas tue tues univ va
vs vt wed wis wisc wm wyo
"""
_STATES = "Ark|Az|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash"  # ordinary words in lower case

_LETTER = r"(?:[^\W\d_²³¹¼-¾\U00010000-\U0010ffff]|[\u0300-\u036f])"
_ALNUM = rf"(?:{_LETTER}|\d)"
_ENDS = r"(?![A-Za-z])"
_CLITIC = rf"'(?i:[smd]|re|ve|ll){_ENDS}"
_PART = rf"(?:[dDoOlL]'(?={_ALNUM}{{2}}))?{_ALNUM}+"
_ACRONYM = r"[A-Za-z](?:\.[A-Za-z])+\."
_SLASHED = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"

# The first rule that matches wins, so the longer of two that could both match comes first.
_RULES = (
    r"(?i:can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b)|(?:lem|gim)(?=me\b)|'t(?=is\b|was\b))",
    r"[A-Za-z]+?(?=(?i:n't))|(?i:n't)",
    r"https?://[^\s\"<>|()]+[^\s\"<>|.!?(){},-]|\w[\w.+-]{0,64}@\w+(?:[.-]\w+)*",
    r"www\.(?:[\w-]+\.)+[A-Za-z]{2,4}\b(?:/[^\s\"<>|()]+[^\s\"<>|.!?(){},-])?",
    r"</?[A-Za-z][\w:.-]*/?>|@[A-Za-z_]\w*|#[A-Za-z]+",
    # Words with an apostrophe of their own: 'em, '90s, rock 'n' roll, ma'am, y'all, O'Neil.
    rf"{_CLITIC}|'(?i:n'|(?:n|em|till?|cause|[2-9]0s)(?!{_ALNUM})|\d\d$)",
    rf"(?i:e'er|li'l|c'mon|s'mores|ev'ry|nat'l|ol'|dunkin'|somethin'){_ENDS}|[yY]'(?={_LETTER})",
    rf"{_LETTER}+[aeiouyAEIOUY](?!{_CLITIC})'[aeiouA-Z]{_LETTER}*",
    rf"[A-CE-HJKMNP-XZn](?!{_CLITIC})'{_LETTER}{{2,}}",
    # Compounds: and/or, 12/25/2010, 3.5-inch, AT&T, C++, US$.
    rf"{_SLASHED}(?:/{_SLASHED}){{1,2}}",
    rf"[A-Za-z0-9]+[.,][A-Za-z0-9.,]{{0,40}}(?:-(?:{_ACRONYM}|[A-Za-z0-9]+))+",
    r"[A-Z]+(?:[&+][A-Z]+)+|[cC]\+\+|[cCfF]#|[A-Z]*\$",
    # Stops inside: U.S., Mr., a.com, 3.14, 3:30.
    rf"(?:{_ACRONYM}|(?:[A-Za-z]|{_STATES}|(?i:{{abbreviations}}))\.)(?!{_LETTER})",
    rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)+",
    r"[-+]?\d*(?:[.:,]\d+)+|[-+]\d+",
    rf"{_PART}(?:[-_‐‑](?:{_ACRONYM}|{_PART}))*",
    rf"[:;=][-o*']?[()\[\]DPdpO|](?!{_ALNUM})",
    r"\.{3,}|-+|[?!]+|\*+|_+|#+|@+|<<|>>|[^\s\U00010000-\U0010ffff]",
)
_TOKEN = re.compile(
    "|".join(_RULES).replace("{abbreviations}", "|".join(map(re.escape, _ABBREVIATIONS.split())))
)
_PUNCTUATION = re.compile(r"""['"`.?!,:;‘“”«»‹›„‚…–—―‐‑]|-{1,4}|\.+""")
_ENTITIES = {"&amp;": "&", "&quot;": '"', "&apos;": "'", "&lt;": "<", "&gt;": ">", "&nbsp;": " "}
_PLAIN = str.maketrans(
    {"’": "'", "\xad": None, **dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\ufe0f\ufeff", " ")}
)
# COCO means to drop brackets, but looks for their names in upper case, so they stay.
_SPELLED = str.maketrans(
    {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
    | {"€": "$", "£": "#", "¢": "cents", "¼": "1/4", "½": "1/2", "¾": "3/4"}
)
_FUSED = {"cannot", "gonna", "wanna", "gotta", "lemme", "gimme"}


def segment(words: pa.LargeStringArray) -> pa.LargeStringArray:
    """The tokens of each distinct word, with blanks between them."""
    return pa.array(map(_segment, words.to_pylist()), pa.large_string())


def _segment(word: str) -> str:
    if word.isascii() and word.isalpha() and word.lower() not in _FUSED:
        return word.lower()
    for entity, meaning in _ENTITIES.items() if "&" in word else ():
        word = word.replace(entity, meaning)
    tokens = _TOKEN.findall(word.translate(_PLAIN))
    kept = " ".join(token for token in tokens if not _PUNCTUATION.fullmatch(token))
    return kept.lower().translate(_SPELLED)
