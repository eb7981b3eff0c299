"""English words that mark gender, and which of two meanings `her` and `his` have.

Words that mostly mean something else, such as master, miss, count and host, are left out.
"""

import re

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
    *(
        tuple(pair.split(":"))
        for words in (PRONOUNS, PEOPLE, KIN, TITLES, OCCUPATIONS)
        for pair in words.split()
    ),
    *((stem + end, f"{stem}wo{end}") for stem in COMPOUNDS.split() for end in ("man", "men")),
)
ONE_WAY = {"mrs": "mr", "ma'am": "sir", "mum": "dad", "mums": "dads", "auntie": "uncle", "granny": "grandpa"}

TWO_MEANINGS = {"her": ("his", "him"), "his": ("her", "hers")}
"""What each becomes before a noun, and elsewhere."""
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
OBJECT_BEFORE = re.compile(r"\s+(?:feel|become|get|find|understand|see|know|go|happy|sad)\b", re.IGNORECASE)
NEXT_WORD = re.compile(r"""\s+["'“‘(\[$£€#@]?(\w[\w-]*)""")
ALTERNATIVE = re.compile(r"\s*(?:/|or\s|and\s)\s*(his|her)\b", re.IGNORECASE)


def stands_before_noun(text: str, start: int, end: int) -> bool:
    """Whether `her` or `his` is as in "her book", and not as in "saw her" or "is his". It is a guess."""
    word = text[start:end].lower()
    if word == "her" and TAKES_OBJECT.search(text, max(start - 12, 0), start):
        return bool(
            re.match(r"\s+(?:own|husband|wife|mother|father|story)\b", text[end : end + 12], re.IGNORECASE)
        )
    if word == "her" and OBJECT_BEFORE.match(text, end):
        return False
    if (other := ALTERNATIVE.match(text, end)) and other[1].lower() != word:  # his or her book
        end = other.end()
    following = NEXT_WORD.match(text, end)
    return following is not None and following[1].lower() not in NO_NOUNS


def is_abbreviation(text: str, start: int, end: int) -> bool:
    """An MS in physics, MR imaging and 20 ms are no titles."""
    word = text[start:end]
    if word.lower() not in ("mr", "ms"):
        return False
    after_number = word == "ms" and text[max(start - 2, 0) : start].strip().isdigit()
    return after_number or (word.isupper() and not text.isupper())
