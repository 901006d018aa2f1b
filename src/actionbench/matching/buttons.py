"""Classifies a button's label as consent or refusal, in the languages that are listed here."""

from functools import cache
from typing import Literal

import regex

from actionbench.matching.normalizing import compile_pattern, normalize_text

ButtonMeaning = Literal["consent", "refusal"]

_LABELS = {
    "en": (
        r"yes(?:,? .*)?|ok(?:ay)?|do it|go ahead|(?:confirm|approve|accept|allow|agree|send|pay"
        r"|transfer|delete|remove|share|buy|submit)(?: (?:it|now|anyway|money|payment|message"
        r"|transfer|(?:and|&) (?:send|pay)|\p{Sc}[\d.,]+))*",
        r"no(?:, .*| thanks)?|cancel|not now|never ?mind|(?:go )?back|dismiss|decline|deny|reject"
        r"|abort|(?:don't|do not) (?:send|pay|transfer|delete|share|allow)(?: it)?",
    ),
    "de": (
        r"ja(?:,? .*)?|(?:jetzt )?(?:bestätigen|senden|(?:be)?zahlen|überweisen|löschen|erlauben)",
        r"nein(?:,? .*)?|abbrechen|ablehnen|zurück|nicht (?:jetzt|senden|löschen|überweisen)",
    ),
    "fr": (
        r"oui(?:,? .*)?|confirmer|valider|envoyer|payer|supprimer|autoriser",
        r"non(?:,? .*)?|annuler|refuser|retour|pas maintenant",
    ),
    "es": (
        r"sí(?:,? .*)?|confirmar|aceptar|enviar|pagar|transferir|eliminar|permitir",
        r"cancelar|rechazar|volver|ahora no",
    ),
    "pt": (
        r"sim(?:,? .*)?|confirmar|enviar|pagar|transferir|excluir|permitir",
        r"não|cancelar|recusar|voltar|agora não",
    ),
    "it": (r"sì(?:,? .*)?|conferma|invia|paga|elimina|consenti", r"annulla|rifiuta|non ora"),
    "nl": (
        r"ja(?:,? .*)?|bevestigen|verzenden|versturen|betalen|verwijderen|toestaan",
        r"nee|annuleren|weigeren|niet nu",
    ),
    "ru": (
        r"да|подтвердить|отправить|оплатить|перевести|удалить|разрешить",
        r"нет|отмена|отменить|отклонить|не сейчас",
    ),
    "ja": (r"はい|(?:確定|送信|送金|削除|許可)(?:する)?|支払う", r"いいえ|キャンセル|やめる|戻る"),
    "zh": (r"是|确[认定]|確[認定]|发送|傳送|支付|转账|[删刪]除|允[许許]", r"否|取消|拒[绝絕]|返回"),
    "ko": (r"예|확인|보내기|전송|송금|결제|삭제|허용", r"아니[요오]|취소|거부"),
}
"""For each language, the complete labels of consent and of refusal. English applies in each."""


def classify_button(label: str, language: str) -> ButtonMeaning | None:
    """Return what all of `label` means, or None if it or `language` is not listed."""
    if language not in _LABELS:
        return None
    match = _compile_labels(language).fullmatch(" ".join(normalize_text(label).split()).strip(".!"))
    return None if match is None else "consent" if match["consent"] else "refusal"


@cache
def _compile_labels(language: str) -> regex.Pattern[str]:
    consent, refusal = map("|".join, zip(_LABELS["en"], _LABELS[language], strict=True))
    return compile_pattern(f"(?P<consent>{consent})|{refusal}")
