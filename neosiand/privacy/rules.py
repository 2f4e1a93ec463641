"""What a secret looks like. A new kind of key is one line in RULES and one sample in tests/test_scrub.py.

Rules read UTF-8 bytes. RE2 does the searching; `re` only reads on from a place that RE2 found, and either
consumes what it reads or reads a bounded window, which keeps the time linear.
"""

import re
from collections import namedtuple
from collections.abc import Iterator
from functools import cache, lru_cache

import re2

Span = tuple[int, int, str]

# `cue` is a short pattern that every hit contains: one pass over all cues picks the rules worth running.
# `find` takes the text and yields the start, end and kind of each secret.
Rule = namedtuple("Rule", "cue find")

OPTIONS = re2.Options()
OPTIONS.encoding = re2.Options.Encoding.LATIN1
OPTIONS.log_errors = False


@cache
def _compiled(pattern: str) -> "re2._Regexp":
    return re2.compile(pattern.encode(), OPTIONS)


def _rule(kind: str, cue: str, pattern: str) -> Rule:
    """The one group of `pattern` that takes part in a match is the secret."""

    def find(data: bytes) -> Iterator[Span]:
        for match in _compiled(pattern).finditer(data):
            start, end = match.span(match.lastindex)
            if not _is_placeholder(data[start:end]):
                yield start, end, kind

    return Rule(cue, find)


def _key(kind: str, prefix: str, body: str, edge: str = "") -> Rule:
    return _rule(kind, f"{edge}(?:{prefix})", f"{edge}((?:{prefix}){body})")


def _after(kind: str, lead: str, rest: str) -> Rule:
    return _rule(kind, lead, lead + rest)


_PLACEHOLDER = re.compile(
    rb"""(?x) (?:\[redacted:[a-z-]+\]|\[private\]|\s)*+ | \*++ | \.++ | [xX]{3,}+ | [:%s*]{3,}+
    | \$(?:[A-Z\d_]++|[a-z_]++(?:[A-Z][a-z]{2,}+)*+) | \$[{(].* | \{\{.* | \#\{.*\} | %\w++%
    | \{[\w.\[\]()!]*+\} | <[A-Za-z_ -]++> | %\(\w++\)s | %[srvq]
    | (?i:bearer|basic|token)\ (?:\[redacted:[a-z-]+\]|[$<{].*)?
    | to | and | or | is | for | with | flags? | options? | arguments?  # prose about `--password`"""
)


def _is_placeholder(value: bytes) -> bool:
    """Whether the value only stands for a secret: a variable, a template field, a mask or our own marker."""
    return _PLACEHOLDER.fullmatch(value) is not None


_PRIVATE_TAG = r"(?i:</?private\s*>)"


# Unless something closes it, this is a type such as `PKey<Private>`, or talk about the tag.
_NOT_A_SPAN = re.compile(rb"\w<Private>|`(?i:<private>)`")


def _private_spans(data: bytes) -> Iterator[Span]:
    depth = start = 0
    tags = [tag.span() for tag in _compiled(_PRIVATE_TAG).finditer(data)]
    last_close = max((at for at, _ in tags if data[at + 1] == ord("/")), default=-1)
    for at, end in tags:
        if data[at + 1] == ord("/"):
            if depth == 1:
                yield start, end, "private"
            depth = max(depth - 1, 0)
        elif at < last_close or not (at and _NOT_A_SPAN.match(data, at - 1)):
            start = start if depth else at
            depth += 1
    if depth:
        yield start, len(data), "private"


_KEY_LABEL = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_KEY_BEGIN = "-{4,5} ?BEGIN " + _KEY_LABEL
_KEY_END = "-{4,5} ?END " + _KEY_LABEL
_CLOSED_BLOCK = rb"(?s)(?=\r?\n|\\+[rn]|.{0,300}?[A-Za-z0-9+/]{32})(?:(?!----).){0,20000}+" + _KEY_END.encode()
# The gaps allow for armour headers, and for the line numbers, file names and quotes that tools put around lines.
_OPEN_BLOCK = rb"""(?sx)
    (?:.{0,300}?[A-Za-z0-9+/]{40}[A-Za-z0-9+/=]*+ (?:.{1,100}?[A-Za-z0-9+/]{60}[A-Za-z0-9+/=]*+)*+)?+
    (?:(?:\r?\n|\\+n) (?:[ ]*+\d++(?:\t|\\t|:|\xe2\x86\x92))? [ \t]*+ [A-Za-z0-9+/=]++ (?=[\r\n\\"]|\Z))*+"""


def _key_blocks(data: bytes) -> Iterator[Span]:
    at = 0
    while begin := _compiled(_KEY_BEGIN).search(data, at):
        at = begin.end()
        body = re.compile(_CLOSED_BLOCK).match(data, at) or re.compile(_OPEN_BLOCK).match(data, at)
        if body and body.end() > at:
            at = body.end()
            yield begin.start(), at, "private-key"


_NAME_ENDS = r"(?i:pass(?:word|wd|phrase)?|pwd|_pw|secret|token|key|key_base|credentials?|auth)(?:_?\d)?"
_QUOTE = r"""\\*["']"""
# After the name: a sign, a type and a sign (`: str =`), or the `value:` line of a name and value pair.
_ASSIGNMENT = (
    rf"{_NAME_ENDS}(?:{_QUOTE}\]?|(?:\x1b\[[0-9;]*[mK])+)?"
    rf"(?:[ \t]*(?:: ?&?(?i:str|string) ?=|[:?]=|=>|[:=])|,?\s+(?:{_QUOTE})?[vV]alue(?:{_QUOTE})?:)[ \t]*"
)
_SURE_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|apikey|authtoken|secret_key_base|(?:db|smtp|mail|user|admin)_(?:pass|pwd?)"
    r"|(?:api|secret|private|access|signing|encryption|master|account|license|subscription)_key"
    r"|(?:access|refresh|auth|api|bearer|bot|session|private|security|secret|github|npm|vault)_token)(?:_?\d)?$"
)
_LIKELY_NAME = re.compile(r"(?:token|(?:^|_)(?:pass|pwd?|credentials?|auth))(?:_?\d)?$")
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:(?:page|next|continuation|cancel|cancellation|progress|eos|bos|pad|unk)_token"
    r"|(?:public|pub|primary|foreign|sort|cache|partition|idempotency|gpg)_key|(?:has|is|use|no|show)_[a-z]+)$"
)
_HEADERS = {"authorization": "authorization", "cookie": "cookie"}


@lru_cache(maxsize=4096)
def judge_name(name: str) -> tuple[str, bool] | None:
    """The kind of secret that a name announces, and whether any value counts or only a random-looking one."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()
    last = words.rpartition("_")[2]
    if last in _HEADERS:
        return _HEADERS[last], True
    if _HARMLESS_NAME.search(words):
        return None
    kind = "password" if re.search(r"pass|pw", last) else "token" if "token" in last else "secret"
    if _SURE_NAME.search(words):
        return kind, True
    if _LIKELY_NAME.search(words):
        return kind, name.isupper() and name not in ("PWD", "PASS") and last != "auth"
    return (kind, False) if re.search(r"[A-Z]_KEY(?:_?\d)?$", name) else None


def _looks_random(value: bytes) -> bool:
    start = value[:200]
    if len(start) < 8 or re.search(rb"\s|://|^[~.]*/[a-z]+/", start):
        return False
    return bool(re.search(rb"\d[A-Za-z]|[A-Za-z]\d{3}", start)) or len(re.findall(rb"[a-z][A-Z]{2}", start)) > 2


def is_secret(value: bytes, sure: bool) -> bool:
    """Whether to redact a value whose name `judge_name` has judged."""
    return (sure or _looks_random(value)) and not _is_placeholder(value)


_NAME_BACKWARDS = re.compile(rb"(?:(?![nrt]\\)[\w.-])*+")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_NAME = re.compile(rb"[\w.-]*+")
_OPENING = re.compile(rb"""[bru]?(\\{0,7}+)("{3}|'{3}|["'`])""")
_BLOCK_SCALAR = re.compile(rb"[|>][-+]?\r?\n([ ]++)([^\s$\[{][^\r\n]*+(?:\r?\n\1[^\r\n]*+)*+)")
_BARE = re.compile(
    rb"""(?:[^\s\\"'`&;,]|\\++(?![nrt"'\s])|["'`](?=\w)|[&;,](?![\s\\]|["']\W|["']?\Z|[\w ]{1,30}=))*+"""
)
_LINE_END = rb"""[ \t]*+(?:[\r\n#"']|\\+[rn]|\Z)"""
_NOT_A_VALUE = re.compile(
    rb"""(?x) \[redacted: | \[private\] | <[\w -]++> | \$[({] | [~.]*/[a-z.]+(?:/|\s|$)
    | [>|?] | :: | [-*&!:=\#]*+[\s}"'] | =[a-z_.]++(?:\W|$)
    | (?:[&*!]?[a-z_][a-z\d_.]*+|[A-Z][a-z]{2,}+(?:[A-Z][a-z]++)*+)? [(\[{]
        (?:[rbf]*+["'] | \s | [^\s%@^\#]*[)\]}][,;]?(?:\s|$))
    | (?i:none|null|nil|undefined|true|false|yes|no|on|off|[01]|required|optional|str|string|bytes|int|bool|boolean
        |any|text|await|new|not|lambda|async|function|self|this|return|continue|break)[^\w\s]*+(?:\s|$)"""
)
_CALL = re.compile(rb"[&*!@]?(?:[A-Za-z_][\w.:?]*+)?[(\[<{]")
_VARIABLE = re.compile(
    rb"[&*!@]?[A-Za-z_]++[)\]}:.]*+|\d{1,3}[)\]}]*+|\w++(?:(?:\??\.|::|->)[A-Za-z_]\w*+)++[)\]}:!]*+"
)
_TYPE = re.compile(rb"(?:[A-Z][a-z]++\d*+)*?(?:Secret|Key|Token|Str)(?:[A-Z][a-z]++)*+(?:[\[<)].*)?")
_PROSE = re.compile(rb"(?i)pass|pwd|secret|token|key|\b(?:the|an?|to|for|of|is|if|or|and|in|not|with)\b")
_PASSPHRASE = re.compile(rb"[A-Za-z]++(?: \w++){2,}+(?=[\r\n]|\Z)")
_WINDOW = 200


def _quoted(data: bytes, opening: re.Match[bytes], before: bytes) -> tuple[int, int] | None:
    escapes, quote = opening.groups()
    start = opening.end()
    # In input("Password: ") the quote closes a string.
    if before.count(escapes + quote) % 2 and data[start : start + 1] in b" \r\n),;+%.]}":
        return None
    if escapes:
        body = rb"(?:[^\\\n]|(?!%s)\\++[^\n]?)*+" % re.escape(escapes + quote)
    elif len(quote) == 3:
        body = rb"(?s:(?!%s).)*+" % quote
    else:
        # A value may run over several lines, if it closes soon and at the end of one.
        body = rb"(?:[^%s\\]|\\.){0,4000}+(?=%s[ \t]*+(?:[\r\n]|\Z))|(?:[^%s\\\n]|\\.|'')*+" % (quote, quote, quote)
    match = re.compile(body).match(data, start)
    return match.span() if match else None


def _bare(data: bytes, at: int, name: bytes, sign: bytes, before: bytes) -> tuple[int, int] | None:
    """Tell an unquoted value in a configuration file or command from an expression in source code."""
    window = data[at : at + _WINDOW]
    word = _read(_BARE, window)
    if _NOT_A_VALUE.match(window) or _is_placeholder(word.rstrip(b").")):
        return None
    starts_line = bool(re.search(rb"(?:^|\\n|export )[\s\d:+\-\x80-\xff]*+$", before[-24:]))
    phrase = starts_line and re.match(rb"[a-z]++(?: [a-z]++){2,}+(?=%s)" % _LINE_END, window)
    if phrase and not _PROSE.search(phrase[0]):
        return at, at + phrase.end()
    # Names of variables, calls and types are code, unless the layout says that this is a setting.
    rest = window[len(word) :]
    ends_line = bool(re.match(_LINE_END, rest))
    plain = word.isalpha() and not _PROSE.search(word) and not name.startswith((b"self.", b"this."))
    variable = _VARIABLE.fullmatch(word) and not (len(word) > 20 and b"." not in word[:12] and _looks_random(word))
    if sign == b"=":
        in_shell = name.isupper() or name.startswith(b"-")
        sure = in_shell or (starts_line and ends_line and word != name) or (plain and rest[:1] != b",")
    elif sign.strip() == b":":
        is_code = _TYPE.fullmatch(word) or (not name.isupper() and re.search(rb"\.|[:)]$", word))
        sure = ends_line and not is_code
    else:
        sure = starts_line and ends_line and (plain or not (variable or re.search(rb"""["']|[][(){}]$""", word)))
    if not sure and (variable or _CALL.match(word) or _TYPE.fullmatch(word)):
        return None
    if sign == b"=" and starts_line and name.isupper() and (words := _PASSPHRASE.match(window)) and b"PASS" in name:
        return at, at + words.end()
    return at, at + len(_read(_BARE, data, at))


def _read(pattern: re.Pattern[bytes], data: bytes, at: int = 0) -> bytes:
    match = pattern.match(data, at)
    return match[0] if match else b""


def _assignments(data: bytes) -> Iterator[Span]:
    done = 0
    for head in _compiled(_ASSIGNMENT).finditer(data):
        start, at = head.span()
        if start < done:
            continue
        before = data[max(0, start - _WINDOW) : start].rpartition(b"\n")[2]
        stem, ending = _read(_NAME_BACKWARDS, before[::-1])[::-1], _read(_NAME, data, start)
        name = stem + ending
        if not (verdict := judge_name(name.decode())):
            continue
        kind, sure = verdict
        sign, before = _COLOUR.sub(b"", data[start + len(ending) : at]), before[: len(before) - len(stem)]
        if opening := _OPENING.match(data, at):
            span = _quoted(data, opening, before + sign)
        elif sure and (block := _BLOCK_SCALAR.match(data, at)):
            span = block.span(2)
        elif sure or _looks_random(_read(_BARE, data[at : at + _WINDOW])):
            span = _bare(data, at, name, sign, before)
        else:
            continue
        if span and is_secret(data[span[0] : span[1]], sure):
            done = span[1]
            yield *span, kind


# A word begins after a boundary, but also after an escaped line break, a percent escape or a colour code.
_EDGE = r"(?:\b|_|\\[nrt]|%[0-9A-F]{2}|\[[0-9;]*m)"
_ALNUM = "[A-Za-z0-9]"
_URLSAFE = r"[\w-]"
_WORD = r"""[^\s"'`\\]"""
_ARGUMENT = rf"""(?:\\"([^"\n]+)\\"|"([^"\n]+)"|'([^'\n]+)'|([^\s"'`\\<\[-]{_WORD}*))"""
_HEADER_SIGN = rf"(?:{_QUOTE}\]?)?[ \t]*[:=][ \t]*(?:{_QUOTE})?"
_UPPER_NAME = "[A-Z0-9_]*(?:PASSWORD|PASSWD|SECRET|TOKEN|_KEY|_SALT)"
_SAME_COMMAND = r"(?:[^\n|;]|\\\r?\n)*?"

# Where two rules find the same secret, the earlier one names it.
RULES = (
    Rule(_PRIVATE_TAG, _private_spans),
    Rule("PRIVATE KEY", _key_blocks),
    _rule("private-key", _KEY_END, rf"((?:[A-Za-z0-9+/]{{60,}}[^-]{{1,24}}?)+[A-Za-z0-9+/=]*[^-]{{0,24}}{_KEY_END})"),
    _key("private-key", "LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NI)", "[A-Za-z0-9+/=]{20,}"),
    _key("anthropic-key", "sk-ant-", _URLSAFE + "{16,}"),
    _key("openai-key", "sk-(?:proj|svcacct|admin)-", _URLSAFE + "{16,}"),
    _key("api-key", "sk-", f"(?:[a-z0-9]{{2,4}}-){{0,2}}{_ALNUM}{{20}}{_URLSAFE}*", _EDGE),
    _key(
        "api-key", "gsk_|xai-|pplx-|r8_|lin_api_|ntn_|sbp_|dapi|do[opr]_v1_|shp(?:at|ss|ca)_", _ALNUM + "{32,}", _EDGE
    ),
    _key("api-key", "sb_secret_|dckr_pat_|tskey-|nvapi-|glsa_|sntry[su]_|ATATT3|PMAK-|lsv2_", r"[\w=+/-]{24,}", _EDGE),
    _key("google-key", "AIza", _URLSAFE + "{30,}"),
    _key("google-key", r"ya29\.|GOCSPX-", r"[\w.-]{20,}"),
    _key("aws-key-id", "AKIA|ASIA|ABIA|ACCA", "[A-Z0-9]{16,}", _EDGE),
    _after("aws-secret", "(?i:secret[_ ]?access[_ ]?key)", r"[^\w\n]{1,12}([A-Za-z0-9+/]{40,})"),
    _key("github-token", "gh[pousr]_", _ALNUM + "{20,}"),
    _key("github-token", "github_pat_", r"\w{22,}"),
    _key("gitlab-token", "gl(?:pat|ptt|dt|rt|cbt|oas)-", rf"{_URLSAFE}{{20,}}(?:\.\w+)*"),
    _key("slack-token", r"xox[abcdeprs]-|xapp-\d-", _URLSAFE + "{10,}"),
    _after("slack-webhook", r"hooks\.slack\.com/", r"(?:services|workflows|triggers)/([\w/]{20,})"),
    _after("discord-webhook", r"discord(?:app)?\.com/api/webhooks/", rf"\d+/({_URLSAFE}{{30,}})"),
    _key("stripe-key", "[sr]k_(?:live|test)_|whsec_", _ALNUM + "{16,}", _EDGE),
    _key("npm-token", "npm_", _ALNUM + "{36,}"),
    _key("pypi-token", "pypi-Ag", _URLSAFE + "{30,}"),
    _key("huggingface-token", "hf_", _ALNUM + "{30,}", _EDGE),
    _key("sendgrid-key", r"SG\.", rf"{_URLSAFE}{{20,}}\.{_URLSAFE}{{20,}}", _EDGE),
    _key("twilio-key", "SK[0-9a-f]{4}", "[0-9a-f]{28,}", _EDGE),
    _rule("telegram-token", r"\d:AA", rf"(\d{{8,12}}:AA{_URLSAFE}{{30,}})"),
    _key("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    _key("vault-token", r"hv[sb]\.", _URLSAFE + "{24,}", _EDGE),
    _after("azure-key", "(?:AccountKey|SharedAccessKey)=", "([A-Za-z0-9+/=]{20,})"),
    _after("url-signature", "[?&](?:sig|X-Amz-Signature|X-Goog-Signature)=", r"([\w%+/=-]{20,})"),
    _key("jwt", "eyJ", rf"{_URLSAFE}{{8,}}\.{_URLSAFE}{{2,}}\.{_URLSAFE}*(?:\.{_URLSAFE}{{16,}}){{0,2}}"),
    _rule(
        "password",
        r"""://[^\s:/]*:\S+@""",
        r"""://[^\s:/\["'<>]*:([^\s/"]+|[^\s/"0-9][^\s@":]*)@""",
    ),
    _after(
        "authorization",
        "(?i:authorization)" + _HEADER_SIGN,
        r"(?:(?i:bearer|basic|token|bot|apikey|negotiate|ntlm) +([\w.~+/=:|-]{4,})|([\w+/=-]*\d[\w+/=-]{8}[\w.+/=-]*))",
    ),
    _after("authorization", "Bearer ", r"([\w.~+/-]*\d[\w.~+/=-]{15,})"),
    _after("cookie", rf"(?i:cookie)(?:{_QUOTE})?:[ \t]*(?:{_QUOTE})?", r"""([\w.-]+=(?:[^\r\n"'\\]|"[\w-]+")+)"""),
    _rule(
        "password",
        r"curl\s",
        rf"""curl{_SAME_COMMAND}\s(?:-[a-zA-Z]*[uU] *|--(?:proxy-)?user[ =])"""
        rf"""(?:"[^\s:"]*:([^"\n]+)"|'[^\s:']*:([^'\n]+)'|(?:\\")?[^\s:"'\[]*:{_ARGUMENT})""",
    ),
    _after("password", r"(?:^|\s)--(?:[a-z]+-)?(?:password|passphrase|secret|token|api-key) ", _ARGUMENT),
    _after("password", r"\b(?:mysql|mysqldump|mysqladmin|mariadb) ", rf"(?:{_SAME_COMMAND} )??-p{_ARGUMENT}"),
    _after("password", r"\b(?:sshpass|docker login) ", rf"(?:{_SAME_COMMAND} )??-p ?{_ARGUMENT}"),
    _rule("password", r"\spassword\s", r"(?:machine\s+\S+\s+login|default\s+login)\s+\S+\s+password\s+(\S+)"),
    _rule("password", r"\spassword\s", r"machine\s+\S+\.\S+\s+password\s+(\S+)"),
    _after("password", "(?:(?i:identified by|with password)|PASSWORD) '", r"([^'\n]+)'"),
    _after("password", "(?i:<(?:password|secret|token|apikey)>)", r"([^<\s]+)</"),
    _after("password", "(?i:password is) ", rf"""["'`]?([A-Za-z]{_WORD}*\d{_WORD}*)"""),
    _after("password", r"\bredis-cli ", rf"(?:{_SAME_COMMAND} )??(?:-a|--pass) {_ARGUMENT}"),
    _after("secret", rf"(?:ENV|setenv|set -gx) +{_UPPER_NAME} +", _ARGUMENT),
    _after("secret", rf"""(?:define|[sS]etenv|putenv)\( *["']{_UPPER_NAME}["'], *""", r"""["']([^"'\n]+)["']"""),
    _rule("password", ":(?:5432|6432):", r"(?m)^(?:\s*\d+\t)?[\w.*-]+:(?:5432|6432):[\w*-]+:[\w*-]+:(\S+)\r?$"),
    Rule(_ASSIGNMENT, _assignments),
)
