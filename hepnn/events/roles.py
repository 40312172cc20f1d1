"""What a branch is for, as far as its name tells. Only the starter workflow relies on this, and
a person reads that before it is used."""

import re

_WORD = re.compile(r"^MC(?=[a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_TRUTH = re.compile(
    r"true.*|truth.*|gen(?!era).*|generat.*|mc|mcp[a-z]*|lhe.*|born|scatter|sim|htxs|bkgcat|aux"
    r"|labels?|targets?|class|signal|sig|background|bkg|flavou?r|matched|origin|continuum|ttv"
)
_WEIGHT = re.compile(r".*(weights?|wgt)|sf|sw|xsec|xs|scalefactor")
_BOOKKEEPING = re.compile(
    r"run.*|event.*|evt.*|ev|lumi.*|id|bcid|index|idx|number|entry|.*candidates?|experiment|year"
    r"|production|process|channel|dsid|type|key|bits|seed|time|gpstime|polarity|.*tck|fold|trig.*"
    r"|hlt.*|tos|tis|dec"
)
_PARTIAL = re.compile(r"core|soft|assoc|raw|calo|error|err|sub|x|position|point|vertices")
_QUALITY = re.compile(r"(?i)chi2|dira|ip_|probnn|pid[a-z]|decaylength|cpa|iso")
_MASS = re.compile(r"(?i)(\w+_)?(f?m|mm|mass|f?invm(ass)?|mbc|deltae)")
_EVENT_WEIGHT = re.compile(
    r"(?i)(event\w*\.)?_*((ev|evt|event|mc|gen|generator|total)_?)*(weight|wgt)s?(_mc)?(_nosys)?_*"
)
_RUN = re.compile(r"(?i)_*(run_?(number|num|no)?|lumi(nosity)?_?block|experiment|production)_*")
_LABEL = re.compile(
    r"(?i)(is_?)?(signal|sig)(_?new|accept\w+)?|(\w+_)?(label|target|class)|\w+_BKGCAT|fFlagMc\w*"
)


def _has(pattern: re.Pattern[str], name: str) -> bool:
    # In ATLAS's files, Aux only says how a collection is stored.
    words = _WORD.findall(re.sub(r"Aux(Dyn)?\.", ".", name))
    return any(pattern.fullmatch(word.lower()) for word in words)


def is_truth(name: str) -> bool:
    """What only simulation knows."""
    return _has(_TRUTH, name)


def is_weight(name: str) -> bool:
    return _has(_WEIGHT, name)


def is_bookkeeping(name: str) -> bool:
    """For whole numbers: an id, a code or a trigger's decision."""
    return _has(_BOOKKEEPING, name)


def is_partial(collection: str) -> bool:
    """A position, or a part or a raw form of another collection, as a soft term is."""
    return _has(_PARTIAL, collection)


def is_quality(name: str) -> bool:
    """Of a candidate's vertex, tracks or particle identification."""
    return bool(_QUALITY.search(name))


def is_mass(name: str) -> bool:
    """What a candidate's yield is fitted in."""
    return bool(_MASS.fullmatch(name))


def is_event_weight(name: str) -> bool:
    return bool(_EVENT_WEIGHT.fullmatch(name))


def is_run(name: str) -> bool:
    """What an event's number is counted within."""
    return bool(_RUN.fullmatch(name))


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))
