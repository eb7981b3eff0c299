"""English words that mark gender, their neutral forms, and which of two meanings `her` and `his` have.

Words that mostly mean something else, such as master, miss, count and host, are left out.
"""

import re
from collections.abc import Collection

PRONOUNS = "he:she him:her his:her his:hers himself:herself"
PEOPLE = """
    man:woman men:women boy:girl boys:girls male:female males:females gentleman:lady gentlemen:ladies
    guy:gal guys:gals lad:lass lads:lasses schoolboy:schoolgirl schoolboys:schoolgirls boyhood:girlhood
    manhood:womanhood masculine:feminine masculinity:femininity
"""
KIN = """
    father:mother fathers:mothers dad:mom dads:moms daddy:mommy papa:mama son:daughter sons:daughters
    brother:sister brothers:sisters husband:wife husbands:wives uncle:aunt uncles:aunts nephew:niece
    nephews:nieces grandfather:grandmother grandfathers:grandmothers grandpa:grandma grandson:granddaughter
    grandsons:granddaughters stepfather:stepmother stepdad:stepmom stepson:stepdaughter stepbrother:stepsister
    godfather:godmother godson:goddaughter boyfriend:girlfriend boyfriends:girlfriends fiancé:fiancée
    fiance:fiancee bridegroom:bride widower:widow widowers:widows fatherhood:motherhood
    brotherhood:sisterhood paternal:maternal paternity:maternity fraternity:sorority
"""
TITLES = """
    mr:ms sir:madam king:queen kings:queens prince:princess princes:princesses duke:duchess emperor:empress
    baron:baroness monk:nun monks:nuns abbot:abbess patriarch:matriarch
"""
OCCUPATIONS = """
    actor:actress actors:actresses waiter:waitress waiters:waitresses steward:stewardess hero:heroine
    heroes:heroines headmaster:headmistress landlord:landlady masseur:masseuse barman:barmaid
    cowboy:cowgirl cowboys:cowgirls
"""
COMPOUNDS = (
    "business chair congress council spokes sales police fire camera crafts sports states horse anchor"
)

PAIRS = (
    *(tuple(pair.split(":")) for pair in (PRONOUNS + PEOPLE + KIN + TITLES + OCCUPATIONS).split()),
    *((stem + end, f"{stem}wo{end}") for stem in COMPOUNDS.split() for end in ("man", "men")),
)
ONE_WAY = {"mrs": "mr", "ma'am": "sir", "mum": "dad", "mums": "dads", "auntie": "uncle", "granny": "grandpa"}

MASCULINE = frozenset(first for first, _ in PAIRS)
FEMININE = frozenset({second for _, second in PAIRS} | ONE_WAY.keys())
WORDS = MASCULINE | FEMININE

# Each form stands for the pairs of the masculine terms after it. Any other pair names a person.
NEUTRAL = """
    they:he their:him themselves:himself mx:mr,sir childhood:boyhood adulthood:manhood gendered:masculine
    gender:masculinity child:boy,lad,schoolboy,son children:boys,lads,schoolboys,sons
    parent:father,dad,daddy,papa parents:fathers,dads sibling:brother siblings:brothers
    spouse:husband,bridegroom,widower spouses:husbands,widowers relative:uncle,nephew
    relatives:uncles,nephews grandparent:grandfather,grandpa grandparents:grandfathers grandchild:grandson
    grandchildren:grandsons stepparent:stepfather,stepdad stepchild:stepson stepsibling:stepbrother
    godparent:godfather godchild:godson partner:boyfriend,fiancé,fiance partners:boyfriends
    parenthood:fatherhood,paternity fellowship:brotherhood,fraternity parental:paternal monarch:king,emperor
    monarchs:kings royal:prince royals:princes noble:duke,baron monastic:monk,abbot monastics:monks
    elder:patriarch performer:actor performers:actors server:waiter servers:waiters attendant:steward
    champion:hero champions:heroes principal:headmaster owner:landlord therapist:masseur bartender:barman
    rancher:cowboy ranchers:cowboys people:men,males,gentlemen,guys
"""
NEUTRAL_FORMS = {
    **dict.fromkeys(MASCULINE - {"his"}, "person"),
    **{f"{stem}man": f"{stem}person" for stem in COMPOUNDS.split()},
    **{f"{stem}men": f"{stem}people" for stem in COMPOUNDS.split()},
    **{term: item.split(":")[0] for item in NEUTRAL.split() for term in item.split(":")[1].split(",")},
    "his": "their",
}

TWO_MEANINGS = {"her": ("his", "him"), "his": ("her", "hers")}
"""Each word's replacement before a noun, and its replacement elsewhere."""
NO_NOUN = """
    a an the this that these those some any no another all both each my your his her its our their
    i you he she it we they me him us them something anything nothing everything what who which whom how why
    when where whether if because and or but nor so as than though although while until unless since
    to of in on at by for with from into onto about over under up down out off through after before
    against around across among between during without within toward towards like away along
    is was are were be been has had have would could should does did do not
    again too here there now today yesterday tomorrow tonight anymore anyway alone either yet
"""
NO_NOUNS = frozenset(NO_NOUN.split())
# After these, `her` is nearly always an object: let her go, told her stories.
TAKES_OBJECT = re.compile(r"\b(?:let|lets|letting|told|tell|tells|telling|gave|gives)\s+$", re.IGNORECASE)
POSSESSED = re.compile(r"\s+(?:own|husband|wife|mother|father|story)\b", re.IGNORECASE)
OBJECT_BEFORE = re.compile(r"\s+(?:feel|become|get|find|understand|see|know|go|happy|sad)\b", re.IGNORECASE)
NEXT_WORD = re.compile(r"""\s+["'“‘(\[$£€#@]?(\w[\w-]*)""")
ALTERNATIVE = re.compile(r"\s*(?:/|or\s|and\s)\s*(his|her)\b", re.IGNORECASE)


def stands_before_noun(text: str, start: int, end: int) -> bool:
    """Guess whether `her` or `his` is used as in "her book", and not as in "saw her" or "is his"."""
    word = text[start:end].lower()
    if word == "her" and TAKES_OBJECT.search(text, max(start - 12, 0), start):
        return bool(POSSESSED.match(text, end, end + 12))
    if word == "her" and OBJECT_BEFORE.match(text, end):
        return False
    if (other := ALTERNATIVE.match(text, end)) and other[1].lower() != word:  # his or her book
        end = other.end()
    following = NEXT_WORD.match(text, end)
    return following is not None and following[1].lower() not in NO_NOUNS


def is_abbreviation(text: str, start: int, end: int) -> bool:
    """Return whether `mr` or `ms` is not a title here, as in "an MS in physics", "MR imaging" or "20 ms"."""
    word = text[start:end]
    if word.lower() not in ("mr", "ms"):
        return False
    after_number = word == "ms" and text[max(start - 2, 0) : start].strip().isdigit()
    return after_number or (word.isupper() and not text.isupper())


TITLE_PATTERNS = {
    title: rf"{title.title()}|(?<!\d)(?<!\d ){title}|{title.upper()}(?=\.? [A-Z][A-Z])"
    for title in ("mr", "ms")
}
"""The rule of `is_abbreviation` for a mask, which can only look at the characters beside a term."""


def neutral_form(terms: Collection[str]) -> str | None:
    """Return the neutral word for terms that swap with each other, or None unless all are built in."""
    words = sorted(term.lower() for term in terms)
    if not WORDS.issuperset(words):
        return None
    return next((NEUTRAL_FORMS[word] for word in words if word in NEUTRAL_FORMS), None)


def leaning(text: str) -> int | None:
    """Return 1 if most of a text's terms are feminine, -1 if masculine, 0 for a tie, and None for none."""
    marks = [1 if word in FEMININE else -1 for word in re.findall(r"\w+", text.lower()) if word in WORDS]
    return max(-1, min(sum(marks), 1)) if marks else None
