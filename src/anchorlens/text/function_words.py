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
    """and or but if so not also both either neither such some any all each many much very just only then
    while because although though however please 's"""
)
NAME_JOINERS = word_set(
    "of the de la le les du des del della di da dos das van von der den y al el bin ibn upon"
)

# Spanish, French, German, Italian, Portuguese, Dutch, Russian, Hindi, Arabic and Korean, less any that is
# also a common English noun or verb ("die", "war", "son").
OTHER_LANGUAGES = word_set(
    """qué que quién quien quiénes cuál cual cuándo dónde cómo cuántos cuántas es fue el la los las del de
    en un una por y se quel quelle quels quelles qui quand où combien est sont était le les du des une dans
    et au wer wie wo wann warum welche welcher welches welchem ist sind wurde der das dem ein eine von im
    und chi qual quale quando è il di della nel quem onde é foi da dos em uma wat welke waar het een
    кто что где когда какой какая какое какие каком сколько как в на из и с это был была является
    क्या कौन कहाँ कब है हैं था की का के में ने ما من أين متى كم هو هي في
    무엇입니까 어디입니까 누구입니까 언제입니까 무엇인가요 어디인가요 누구인가요 누가 언제 어느 몇"""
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

# Words with which a response talks about its answer, or leads up to it.
FILLER = word_set(
    """answer question according based sure certainly well sorry ai language model information know think
    believe unfortunately currently typically usually generally primarily mainly mostly commonly often
    approximately originally officially actually located situated found called named known referred refers
    used considered means made played written comes takes place include includes including following
    specific specifically several various different main other more most now still here real-time access
    context provide no yes hello instead clear unclear depends depending may i'm it's"""
)

# Forms of a verb that share no stem with it, and the verbs that responses put in its place.
VERB_FORMS = {
    form: forms.split("/")[0]
    for forms in word_set(
        """sing/sang/sung/performed/recorded play/portrayed/voiced/starred
        write/wrote/written win/won build/built make/made lead/led hold/held give/gave/given
        take/took/taken come/came become/became begin/began/begun go/went/gone get/got buy/bought sell/sold
        fight/fought speak/spoke/spoken say/said draw/drew/drawn grow/grew/grown lose/lost run/ran"""
    )
    for form in forms.split("/")[1:]
}
