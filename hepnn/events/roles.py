"""What a branch is for, as far as its name tells. Only the starter workflow relies on this, and
a person reads that before it is used."""

import re

_WORD = re.compile(r"^MC(?=[a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These match whole words of a name, in lower case and with spaces between them.
_TRUTH = re.compile(
    r"n?true\w*|truth\w*|gen(?!era)\w*|generat\w*|mc|mcp\w*|lhe\w*|born|scatter|sim|htxs|bkgcat"
    r"|labels?|targets?|class\w*|sample|signal|^sig|background|bkg|matched|origin|continuum"
    r"|ttv|(?<!deep )[hp]?flav(ou?r)?|pdg\w*|(grand)?mother|ancestor|partons?|pt ?hat|aux|cone excl"
    r"|(?<!decay )(?!decay)\w*mode|n?[bc] ?had(rons?)?|ghost \w+ (bosons|final)|quarks final"
    # A flag is taken for truth, as isB and isCloneTrack are, unless it is a known measurement.
    r"|is(?! (muon|tight|medium|loose|good|global|tracker|pf|iso\w*|b?tag\w*)\b)"
)
_WEIGHT = re.compile(
    r"\w*(weights?|wgt)|sf|sw|sum ?w|xs|(x|cross) ?sec(tion)?|scale ?factors?|k ?fac(tor)?"
    r"|(?<!\bm )(?!meff)\w*eff(iciency)?|prescale|pdf|rand(om)?|rndm"
)
_BOOKKEEPING = re.compile(
    r"run\w*|event\w*|evt\w*|ev|lumi\w*|id|bcid|index|idx|number(?! of)|no|entry|\w*candidates?"
    r"|experiment|production|process|channel|dsid|type|key|bits|seed|time(stamp)?|gpstime|polarity"
    r"|year|\w*tck|fold|trig\w*|hlt\w*|tos|tis|dec"
)
_JET = re.compile(r"\w*jets?|fj|^js?( m| mass)?$|met|missing")
_LEPTON = re.compile(r"lep(ton)?s?|mu(on)?s?|el(e|ectron)?s?|photons?")
_PARTIAL = re.compile(r"core|soft|assoc|raw|calo|error|err|sub|x|position|point|vertices")
_QUALITY = re.compile(r"(?i)chi2|dira|ip_|probnn|pid[a-z]|decaylength|cpa|iso")
_MASS = re.compile(
    r"(?i)(\w+_)?(f?m2?|mm|f?mass|f?inv_?m\w*|mbc|m_?corr|(d|delta_?)(m|mass)|delta_?e)"
    r"|fMass\w+|\w+_(M\d\d+|DTF\w*_M(ASS)?_\w+)"
)
_KINEMATIC = re.compile(
    r"(?i)(\w+_)?f?(e|pe|energy|p|p_?[xyz]|eta|phi|(cos_?)?theta|ct|mt)(_?cms|prong)?\d*"
)
_EVENT_WEIGHT = re.compile(
    r"(?i)(event\w*\.)?_*((ev|evt|event|mc|gen|generator|total)_?)*(weight|wgt)s?(_mc)?(_nosys)?_*"
)
_RUN = re.compile(r"(?i)_*(run_?(number|num|no)?|lumi(nosity)?_?block|experiment|production)_*")
_LABEL = re.compile(
    r"(?i)(is_?)?(signal|sig)(_?new|accept\w+)?|\w+_BKGCAT|fFlagMc\w*"
    r"|(.+[_.])?(labels?|targets?|class|\w*TruthLabelID|hadronFlavou?r|hflav)"
)


def _has(pattern: re.Pattern[str], name: str) -> bool:
    # In ATLAS's files, Aux only says how a collection is stored.
    words = _WORD.findall(re.sub(r"Aux(Dyn)?\.", ".", name))
    return bool(re.search(rf"\b(?:{pattern.pattern})\b", " ".join(words).lower()))


def is_truth(name: str) -> bool:
    """What only simulation knows."""
    return _has(_TRUTH, name)


def is_weight(name: str) -> bool:
    """Or a part of one, or a random number to sample by."""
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


def is_kinematic(name: str) -> bool:
    """What gives a mass back, together with pT and the like: an energy, a direction or ct."""
    return bool(_KINEMATIC.fullmatch(name))


def is_jet(name: str) -> bool:
    """Or missing momentum: no part of a candidate."""
    return _has(_JET, name)


def is_lepton(name: str) -> bool:
    """Or a photon: what has no mass to fit."""
    return _has(_LEPTON, name)


def is_event_weight(name: str) -> bool:
    return bool(_EVENT_WEIGHT.fullmatch(name))


def is_run(name: str) -> bool:
    """What an event's number is counted within."""
    return bool(_RUN.fullmatch(name))


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))
