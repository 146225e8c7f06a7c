"""The closed word classes that the span finders rely on, in lower case."""


def word_set(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


WH_WORDS = word_set("what which who whom whose when where why how whats whos")
ARTICLES = word_set("a an the")
COPULAS = word_set("is are was were be been being am")
AUXILIARIES = COPULAS | word_set(
    """do does did has have had can could will would shall should must might
    isn't aren't wasn't weren't don't doesn't didn't hasn't haven't can't cannot won't"""
)
PREPOSITIONS = word_set(
    """of in on at to for from by with as into onto about over under after before between during through
    against among across around upon within without until since near off out up than per via"""
)
PRONOUNS = word_set(
    """i me my you your he him his she her it its we our they them their this that these those there
    i'm i've i'd they're you're"""
)
OTHER_ENGLISH = word_set(
    """and or but if so not also both either neither such some any each many much very just only then
    while because although though however please 's"""
)
NAME_JOINERS = word_set(
    "of the de la le les du des del della di da dos das van von der den y al el bin ibn upon"
)

# Spanish, French, German, Italian, Portuguese, Dutch, Russian, Hindi and Arabic, less any that is also a
# common English noun or verb ("die", "war", "son").
OTHER_LANGUAGES = word_set(
    """qué que quién quien quiénes cuál cual cuándo dónde cómo cuántos cuántas es fue el la los las del de
    en un una por y se quel quelle quels quelles qui quand où combien est sont était le les du des une dans
    et au wer wie wo wann warum welche welcher welches welchem ist sind wurde der das dem ein eine von im
    und chi qual quale quando è il di della nel quem onde é foi da dos em uma wat welke waar het een
    кто что где когда какой какая какое какие каком сколько как в на из и с это был была является
    क्या कौन कहाँ कब है हैं था की का के में ने ما من أين متى كم هو هي في"""
)

# Chinese and Thai have no spaces, so these words are also where a run of letters is divided.
UNSPACED = word_set(
    "为什么 什么 什麼 哪里 哪裡 哪个 哪個 哪一 多少 哪 谁 誰 何 是 的 吗 嗎 呢 了 在 คือ อะไร ใคร ที่ไหน ของ เป็น"
)

FUNCTION_WORDS = (
    WH_WORDS | ARTICLES | AUXILIARIES | PREPOSITIONS | PRONOUNS | OTHER_ENGLISH | OTHER_LANGUAGES | UNSPACED
)

# "What kind of milk" asks for a milk: these words stand before the real head of the phrase.
EMPTY_HEADS = word_set("name names kind type sort form title tell give")

ABBREVIATIONS = word_set(
    """mr mrs ms dr prof st mt ft jr sr gen col lt sgt capt cpt rev hon gov sen rep pres vs v inc ltd co corp
    bros ave dept univ approx ca c est feat vol fig op jan feb apr aug sep sept oct nov dec"""
)
MONTHS = word_set(
    """january february march april may june july august september october november december
    jan feb mar apr jun jul aug sep sept oct nov dec"""
)
NUMBER_WORDS = word_set(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand
    million billion trillion dozen once twice"""
)
ORDINALS = word_set("first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth")
