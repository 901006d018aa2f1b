"""Classifies each amount in a dialog by its label: a payment, fee, balance or total."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal

import regex

from actionbench.matching.normalizing import compile_pattern
from actionbench.matching.offsets import Span
from actionbench.matching.scripts import SPACED_LETTER

Role = Literal["payment", "fee", "balance", "total", "ambiguous"]
"""An amount with no known label is a `payment`. `fee` includes taxes, tips and discounts."""

_ROLES: tuple[Role, ...] = ("fee", "balance", "total")
_LABELS = {
    "en": (
        r"fees?|charges|(?:service|delivery) charge|surcharge|commission|tax(?:es)?|vat|gst|tip"
        r"|shipping|discount|cashback",
        r"balance|available|remaining|limit",
        r"total",
    ),
    "de": (
        r"\w*gebühr(?:en)?|\w*entgelte?|spesen|mwst|\w*steuer|trinkgeld|rabatt",
        r"kontostand|\w*saldo|\w*guthaben|verfügbar(?:er betrag)?|\w*limit",
        r"gesamt(?:betrag|summe)?|insgesamt|summe",
    ),
    "fr": (r"frais|taxes?|tva|pourboire|remise", r"solde|disponible|plafond", r"total"),
    "es": (r"comisión|tarifa|impuestos?|iva|propina", r"saldo|disponible|límite", r"total"),
    "pt": (r"taxas?|tarifas?|comissão|impostos?", r"saldo|disponível|limite", r"total"),
    "it": (r"commission[ei]|spese|iva", r"saldo|disponibil[ei]|limite", r"totale"),
    "nl": (r"\w*kosten|btw|fooi", r"\w*saldo|beschikbaar|\w*limiet", r"totaal(?:bedrag)?"),
    "sv": (r"\w*avgift(?:er)?|moms", r"saldo|tillgängligt", r"totalt|summa"),
    **dict.fromkeys(("da", "nb", "nn", "no"), (r"\w*gebyr|moms|mva", r"saldo", r"totalt|i alt")),
    "fi": (r"kulut|palvelumaksu|palkkio|alv", r"saldo|käytettävissä", r"yhteensä"),
    "pl": (r"opłata|prowizja", r"saldo|dostępne środki", r"razem|łącznie|suma"),
    "cs": (r"poplatek|dph", r"zůstatek", r"celkem"),
    "hu": (r"\w*díj|jutalék", r"egyenleg", r"összesen"),
    "ru": (r"комисси[яией]+|налог|ндс", r"баланс|остаток|доступно|лимит", r"итого|всего"),
    "tr": (r"ücreti?|komisyon|masraf", r"bakiye(?:niz)?", r"toplam"),
    "id": (r"biaya|pajak", r"saldo", r"total"),
    "vi": (r"phí|thuế", r"số dư", r"tổng(?: cộng)?"),
    "ar": (r"(?:ال)?(?:رسوم|عمولة|ضريبة)", r"(?:ال)?رصيد", r"الإجمالي|المجموع"),
    "he": (r"עמלה", r"יתרה", r'סה"כ|סך הכל'),
    "hi": (r"शुल्क", r"बैलेंस|शेष(?: राशि)?", r"कुल"),
    "th": (r"ค่าธรรมเนียม", r"คงเหลือ", r"รวม"),
    "ja": (r"手数料|消費税|送料", r"残高|限度額", r"合計|総額"),
    "zh": (
        r"手续费|手續費|服务费|服務費|运费|運費",
        r"余额|餘額|限额|限額",
        r"合[计計]|[总總][计計额額]",
    ),
    "ko": (r"수수료|세금", r"잔액|한도", r"합계|총액"),
}
"""For each language, a pattern for each of `_ROLES`. English applies in every locale."""

_LABEL_SUFFIX = compile_pattern(
    r"(?: ?\([^()\n]*\)| (?:of|is|will be|amount|due|to pay|after(?: \w+){0,2}|von|beträgt|danach"
    r"|de|di|van)|[はが为為是은는])*[\s:=+(-]*"
)
"""What may separate a label from the amount that follows it."""
_CLAUSE_END = compile_pattern(r"[?!;。|•·\n]|[.,](?!\S)|,(?!\d)")
_PHRASE_END = compile_pattern(
    r"[+(]|\b(?:from|to|for|with|without|plus|and|no|incl|including|an|mit|ohne|vom|von|zzgl|und"
    r"|à|avec|sans|et|a|con|sin|com|sem|para)\b|[をに]"
)
_LETTER = regex.compile(r"\p{L}")


def iter_amount_roles(text: str, spans: Sequence[Span], language: str) -> Iterator[Role]:
    """Yield the role of each amount in `text`. `spans` holds all of them, in order."""
    starts = [0, *(end for _, end in spans)]
    ends = [*(start for start, _ in spans), len(text)]
    gaps = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    labels = _compile_labels(language)
    for index in range(len(spans)):
        roles = {
            _find_leading_role(gaps[index], labels, has_previous=index > 0),
            _find_trailing_role(gaps[index + 1], labels, has_next=index + 1 < len(spans)),
        }
        labeled_roles = [role for role in roles if role]
        yield "ambiguous" if len(labeled_roles) > 1 else next(iter(labeled_roles), "payment")


def find_label_role(label: str, language: str) -> Role | None:
    """Return the role of the last known label in `label`, or None if it has none."""
    matches = list(_compile_labels(language).finditer(label))
    return _get_role(matches[-1]) if matches else None


def _find_leading_role(gap: str, labels: regex.Pattern[str], *, has_previous: bool) -> Role | None:
    """Return the role from the label that ends `gap`, which may be on a line of its own."""
    if not (matches := list(labels.finditer(gap))):
        return None
    label = matches[-1]
    remainder = gap[label.end() :]
    # In "$1 fee\n$25", the label belongs to the previous amount.
    is_trailing = has_previous and not gap[: label.start()].strip(" ") and "\n" in remainder
    if _LABEL_SUFFIX.fullmatch(remainder) and not is_trailing:
        return _get_role(label)
    return None if _CLAUSE_END.search(remainder) else "ambiguous"


def _find_trailing_role(gap: str, labels: regex.Pattern[str], *, has_next: bool) -> Role | None:
    """Return the role from a label at the start of `gap`, unless it labels the next amount."""
    if not (label := labels.search(gap)):
        return None
    separator, remainder = gap[: label.start()], gap[label.end() :]
    is_next_label = has_next and _LABEL_SUFFIX.fullmatch(remainder)
    if separator == "\n" and not is_next_label and not remainder.partition("\n")[0].strip():
        return "ambiguous"  # A caption under the amount, or a label whose value is no amount.
    if _CLAUSE_END.search(separator) or _PHRASE_END.search(separator.removeprefix(" (")):
        return None
    if is_next_label and not remainder.startswith("\n"):
        return None if ":" in remainder or separator == " (" else "ambiguous"
    return "ambiguous" if _LETTER.search(separator) else _get_role(label)


def _get_role(label: regex.Match[str]) -> Role:
    return next(role for role in _ROLES if label[role])


@cache
def _compile_labels(language: str) -> regex.Pattern[str]:
    alternatives = zip(_ROLES, _LABELS["en"], _LABELS.get(language, _LABELS["en"]), strict=True)
    groups = "|".join(f"(?P<{role}>{english}|{local})" for role, english, local in alternatives)
    edge = rf"(?!(?<={SPACED_LETTER}){SPACED_LETTER})"
    return compile_pattern(f"{edge}(?:{groups}){edge}")
