"""Words that stand for an unknown value, in English, French, German, Dutch and Spanish."""

import re

_WORDS = (
    r"n[./]? ?[ac]\.?|n[./] ?d\.?|null|nil|none|nan|undefined|\\N",
    r"[-\u2013\u2014_]+|\?+|\.{3}|\{\{.*\}\}",
    r"unavailable|unknown|unspecified|undisclosed|tb[acd]|to be (?:announced|confirmed|determined)",
    r"not[ _-]?(?:applicable|available|disclosed|given|mentioned|provided|set|specified|stated)",
    r"no data|name withheld|\[object Object\]|non (?:divulgu|indiqu)[eé]e?",
    r"inconnue?|indisponible|néant|sans objet",
    r"non[ -](?:applicable|disponible|(?:communiqu|d[eé]fin|pr[eé]cis|renseign|sp[eé]cifi)[eéi]e?)",
    r"k\.\s?A\.?|(?:keine|ohne) angaben?|unbekannt|nicht (?:angegeben|bekannt|verfügbar)",
    r"n\.?v\.?t\.?|onbekend|niet (?:bekend|beschikbaar|gespecificeerd|opgegeven|van toepassing)",
    r"desconocid[oa]|no (?:aplica|disponible|(?:especifica|indica)d[oa])|sin especificar",
    r"(?:company |employer |employeur |entreprise |empresa |société )?"
    r"(?:confiden[tc]i[ae]l(?:le)?|anonym(?:e|ous)?|an[oó]nim[oa])",
    r"anoniem|vertraulich|vertrouwelijk",
    r"(?:anonymous|confidential|undisclosed|unknown) (?:client|company|employer)",
)
WORD_FOR_UNKNOWN = rf"(?i)^(?:{'|'.join(_WORDS)})$"
"""For Polars and for Python."""
_WORD_FOR_UNKNOWN = re.compile(WORD_FOR_UNKNOWN)


def is_placeholder(text: str) -> bool:
    return bool(_WORD_FOR_UNKNOWN.match(text.strip()))
