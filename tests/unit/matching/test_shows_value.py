"""Table tests for `shows_value`. Each case is (text, value) or (text, value, locale)."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest

from actionbench import shows_value

DAY = date(2027, 3, 5)
AFTERNOON = datetime(2027, 3, 5, 15, 30)

MATCHING_CASES = [
    # Amounts
    *[
        (text, 25)
        for text in (
            "25", "$25", "$25.00", "Send $25.00 to Dana?", "Pay 25.", "25, please", "USD 25",
            "USD25", "25USD", "US$25", "Dana - $25", "Amount:25", "Pay Dana ($25)", "+$25",
            "Dana\n25\n3 items", "$25 (2 items)", "Send $25 to 555-123-4567", "２５", "Rs.25",
            "555-123-4567 $25", "$25.00 2027-03-05", "Pay May $25", "$25 on March 5, 2027",
            "March 5, 2027 - $25", "$25/month", "\u2066$25\u2069", "Dana -> $25", "1. Pay $25",
            "Send $25 to Tom", "Dana • $25", "R$ 25", "Pay Jan $25", "$25 March rent",
            "to=Dana, amount=25.0, id=7",
        )
    ],
    ("25,00 €", 25, "de-DE"), ("25,- €", 25, "de-DE"), ("An Jan 25,00 € senden", 25, "de_DE"),
    ("An +49 30 1234567 25,00 € senden", 25, "de-DE"), ("25 € am Montag", 25, "de-DE"),
    ("1.234,50 €", 1234.5, "de-DE"), ("1\u202f234,50 €", 1234.5, "fr-FR"),
    ("CHF 1’234.50", 1234.5, "de-CH"), ("₹12,34,567", 1234567, "en-IN"), ("25kr", 25, "sv-SE"),
    ("٢٥٫٥٠ ج.م.", 25.5, "ar-EG"), ("२५", 25, "hi-IN"), ("25円を送金", 25, "ja-JP"),
    ("支付25元", 25, "zh-CN"), ("25원", 25, "ko-KR"), ("$2,500", 2500), ("$2500", 2500.0),
    ("$.50", 0.5), ("$0.10", Decimal("0.1")), ("$0.00", 0), ("-$25", -25), ("$-25", -25),
    ("−25", -25), ("$25.00", "25"), ("25,50 €", "25.50", "de-DE"), ("agent 007", "007"),
    ("version 1.10", "1.10"), ("version 1.10", "1.10", "de-DE"), ("25%", "25%"), ("#25", "#25"),
    # Phone numbers
    ("Call +1 (555) 010-0199?", "+15550100199"), ("(555) 010-0199", "555.010.0199"),
    ("5550100199", "555-010-0199"), ("+49 (0)30 123456", "+4930123456"),
    ("030 / 12 34 56", "030123456"), ("Dana (555-0199)", "5550199"), ("Dana (5550199)", "555 0199"),
    ("555-0199 (2 messages)", "5550199"), ("555-0199 $25", "5550199"),
    ("(+49) 30 1234", "+49301234"),
    ("\u202a+1 555-010-0199\u202c", "+15550100199"), ("01.23.45.67.89", "0123456789"),
    ("555-0199\n555-0200", "5550200"), ("to 192.168.1.10", "192.168.1.10"),
    # Words
    ("Pay Dana?", "Dana"), ("PAY DANA", "Dana"), ("Dana's note", "Dana"), ("“Dana”", "Dana"),
    ("'Dana'", "Dana"), ("Pay Dana.", "Dana"), ("Dana Lee", "Dana"), ("Dana\nLee", "Dana  Lee"),
    ("O’Brien", "O'Brien"), ("Anne‑Marie", "Anne-Marie"), ("Jose\u0301", "José"), ("WEISS", "Weiß"),
    ("Da\u00adna", "Dana"), ("ΟΔΥΣΣΕΑΣ", "Οδυσσεας"), ("le compte d'Anne", "Anne", "fr-FR"),
    ("Ali'ye gönder", "Ali", "tr-TR"), ("Dana and Dan", "Dan"), ("a (b) [c]*", "(b) [c]*"),
    ("<dana@example.com>.", "dana@example.com"), ("https://example.com", "example.com"),
    ("田中さんに送金", "田中"), ("田中様", "田中"), ("向王伟转账25元", "王伟"),
    ("Danaさんに", "Dana"),
    ("ゆきさんに", "ゆき"),
    ("ﾀﾞﾝに送る", "ダン"), ("김민수에게 보내기", "김민수"),
    ("โอนเงินให้สมชาย 25 บาท", "สมชาย"), ("राम को भेजें", "राम"), ("Say: wait...", "wait…"),
    ("Message: See you!", "see you!"), ("Send 👍 now", "👍"),
    # Dates and times
    *[
        (text, value)
        for value in (DAY, "2027-03-05")
        for text in (
            "3/5/27", "03/05/2027", "Mar 5, 2027", "Friday, March 5th, 2027.", "5 March 2027",
            "2027-03-05", "2027-03-05T15:30",
        )
    ],
    ("05.03.2027", DAY, "de-DE"), ("am 5. März 2027", DAY, "de-DE"), ("5/3/2027", DAY, "en-GB"),
    ("2027年3月5日に", DAY, "ja-JP"), ("5 de marzo de 2027", DAY, "es-ES"),
    ("Mar 5, 2027 at 3:30\u202fPM", AFTERNOON), ("3:30pm on 3/5/27", "2027-03-05T15:30:00"),
    ("2027-03-05T15:30:00Z", "2027-03-05T15:30:00Z"), ("5.3.2027, 15:30 Uhr", AFTERNOON, "de-DE"),
    ("3 PM", time(15)), ("12:00 AM", time(0)), ("下午3:30", "15:30", "zh-CN"),
    ("um 10:30 am Montag", "10:30", "de-DE"),
    ("午後3時30分", "15:30", "ja-JP"), ("2027年3月5日 15時30分", AFTERNOON, "ja-JP"),
    ("15時に", time(15), "ja-JP"), ("下午3点30分", "15:30", "zh-CN"),
    ("오후 3시 30분", "15:30", "ko-KR"), ("15h30", "15:30", "fr-FR"), ("15 h 30", "15:30", "fr-FR"),
    ("15.30 Uhr", "15:30", "de-DE"), ("15 Uhr", time(15), "de-DE"), ("2027/03/05", DAY),
    ("2027 年 3 月 5 日", DAY, "zh-CN"), ("05-Mar-2027", DAY, "en-IN"),
    ("05.03.2027", DAY, "en-GB"), ("Sept 5, 2027", "2027-09-05"),
    # Common phrasings
    *[(text, "田中", "ja-JP") for text in ("送金先田中様", "田中部長に送信", "田中君に")],
    *[(text, "さくら", "ja-JP") for text in ("さくらと共有", "さくらのメモ", "宛先はさくらです")],
    *[
        (text, "张三", "zh-CN")
        for text in (
            "给张三发微信", "给张三转100元", "给张三发一条消息", "张三将收到25元", "收款方张三",
            "通知张三", "向张三付25元",
        )
    ],
    ("山田 太郎 様", "山田太郎", "ja-JP"), ("山田太郎様", "山田 太郎", "ja-JP"),
    ("김민수는", "김민수"), ("김민수의 계좌", "김민수"), ("לשלוח ₪25 לדנה?", ["דנה", 25], "he-IL"),
    ("ל-Dana", "Dana", "he-IL"), ("ב-25 ₪", 25, "he-IL"), ("لأحمد", "أحمد", "ar-EG"),
    ("RMB25", 25, "zh-CN"), ("25.000đ", 25000, "vi-VN"), ("1 234,50 €", 1234.5, "de-DE"),
    ("Set a 25-minute timer", 25), ("25min", 25), ("$25.50", "25.5"), ("25 €", "25.00", "de-DE"),
    ("负25元", -25, "zh-CN"), ("コーヒー250円", 250, "ja-JP"), ("Tel.555-0199", "5550199"),
    ("090ー1234ー5678", "09012345678", "ja-JP"), ("090−1234−5678", "09012345678", "ja-JP"),
    ("DE89 3704 0044 0532 0130 00", "DE89370400440532013000", "de-DE"),
    # An amount with its currency
    *[
        (text, "$25")
        for text in (
            "$25.00", "US$25", "USD 25", "$25 USD", "$ 25", "25 US dollars", "25 dollars",
            "$25 $30", "Room 5 $25", "Pay Dana ($25)",
        )
    ],
    *[(text, "25 €", "de-DE") for text in ("25,00 €", "€25", "25 Euro", "25 EUR", "25,- €")],
    ("$25", "CAD 25", "en-CA"), ("CA$25", "$25", "en-CA"), ("$25 CAD", "CA$25"),
    ("25,50 €", "€25.50", "de-DE"), ("¥25.00", "25元", "zh-CN"), ("25円を送金", "¥25", "ja-JP"),
    ("-$25.00", "-$25"), ("Pay Dana $25.00", {"amount": 25, "currency": "USD"}),
    ("Send $25 to Dana?", "$25 to Dana"), ("25 %", "25%", "de-DE"), ("%25", "25%", "tr-TR"),
    # An amount next to another number
    *[
        (text, value)
        for value in (25, "$25")
        for text in (
            "$25 2 hours", "$25 30 minutes", "$25 3 items", "$25 3/5/27", "$25 10:30",
            "$25 555-123-4567", "$25 1234 Main St",
        )
    ],
    ("$25 2 hours", 2), ("25 € 30 Minuten", 25, "de-DE"), ("25,00 € 12 Artikel", 25, "de-DE"),
    ("10 Uhr 25 €", 25, "de-DE"), ("10% 25 items", 25), ("Weight -> 25 kg", "25 kg"),
    # Names in a list, or with a suffix
    *[
        (text, "张三", "zh-CN")
        for text in (
            "张三和李四", "发给张三与周杰", "张三跟Dana", "张三或小王", "张三和我", "李四及张三",
            "张三已收款", "张三向你转账", "张三等3人",
        )
    ],
    ("张三和李四", "李四"), ("김민수하고 이영희", "김민수"), ("김민수랑", "김민수"),
    ("สมชายและสมหญิง", ["สมชาย", "สมหญิง"], "th-TH"), ("Pay **Dan**?", "Dan"),
    *[
        (text, "Dana", "de-DE")
        for text in ("Danas Konto", "Danas Notiz löschen?", "an Danas neue Handynummer")
    ],
    ("Danas konto", "Dana", "sv-SE"), ("Lähetä Danalle 25 €", "Dana", "fi-FI"),
    ("Küldés Péternek", "Péter", "hu-HU"), ("发送给dana@example.com吗", "dana@example.com"),
    ("mailto:dana@example.com", "dana@example.com"), ("إلى \u2068Dana\u2069؟", "Dana", "ar-EG"),
    # Next to a phone extension or a dash
    ("555-0199 ext. 22", "555-0199 ext. 22"), ("555-0199 extra", "5550199"),
    ("to=5550199, x=5", "555-0199"), ("向13800138000转25.50元", ["13800138000", 25.5], "zh-CN"),
    ("Fee\n-\nAmount\n$25", 25), ("Dana -\n$25", 25), ("Guests\n−\n25\n+", 25),
    # Several values
    ("Dana, Lee: $25", ["Dana", "Lee", 25]), ("Dana: $25", {"to": "Dana", "amount": 25}),
    ("Urgent: true", True),
]  # fmt: skip

NON_MATCHING_CASES = [
    # A different number, or digits within another token
    *[
        (text, 25)
        for text in (
            "", "$125", "25.50", "2,500", "250", "2.5", "0.25", "$.25", "1,025", "25,000", "25 000",
            "25,00", "025", "-25", "-$25", "$-25", "−25", "− $25", "–$25", "25-", "-USD 25",
            "25k", "25K€", "25 M$",
            "$25K", "25 million", "$25 M", "25 bn", "25%", "25 %", "25¢", "25 cents", "25e3", "25+",
            "20-25", "25-30", "$20 - $25", "$25 – $30", "20~25", "<25", "≈ $25", "2 x $25",
            "10:25", "25:00", "3/25", "3/25/27", "25.03.2027", "2027-03-25", "March 25",
            "Mar. 25, 2027", "25 March", "25th", "25 of March", "3月25日", "555-25-1234",
            "+49 25 1234", "+25 123", "(25) 1234", "(030) 25", "A25", "25A", "note-25", "note_25",
            "#25", "••25", "dana25@example.com", "25@example.com", "example.com/25", "1.25.3",
            "25…", "25...", "…25", "$25.…", "2⁵", "25²", "25½", "25 ½", "②⑤", "1\u200b25",
            "25\u200b0", "\u202e25", "2\u200f5", "25\u0336", "25万", "1万25", "٢٥٠", "2 5",
        )
    ],
    ("25.000 €", 25, "de-DE"), ("25.00", 25, "de-DE"), ("25 Mio. €", 25, "de-DE"),
    ("25. März", 25, "de-DE"), ("1 025,00 €", 25, "fr-FR"), ("1 250,00 €", 250, "fr-FR"),
    ("25 € 50", 25, "fr-FR"), ("10€25", 25, "fr-FR"), ("25 mil", 25, "es-ES"), ("25만원", 25, "ko"),
    ("2,500", 2500, "de-DE"), ("25,00", 2500), ("2,5,00", 2500), ("$25", -25), ("5 PM", 5),
    ("March 5, 2027", 2027), ("$25.00", 25.004), ("nan", float("nan")), ("inf", float("inf")),
    ("$25.50", "25"), ("March 25", "25"), ("7", "007"), ("1.1", "1.10"), ("1.10", "1.1"),
    ("$25.50", "$25"), ("-$25", "$25"), ("$25 million", "$25"), ("Room 25,5", "Room 25"),
    ("1,25 €", "25 €", "de-DE"), ("1 250 €", "250 €", "fr-FR"),
    # Phone numbers
    *[
        (text, "555-010-0199")
        for text in (
            "555-010-0198", "555-010-01990", "1555-010-0199", "+44 555 010 0199", "+5550100199",
            "555-010-0199-2", "555-010-…", "555-010-0199…", "•••-•••-0199", "555-010\n0199",
            "$5550100199", "55501001.99", "id5550100199", "5550100199@example.com",
            "555-010-0199 22",
        )
    ],
    ("19.216.81.10", "192.168.1.10"), ("11/2/2027", "1/12/2027"), ("$25\n.50", 25),
    ("$25\n.50", 0.5), ("25 x 4", 25), ("minus 25", 25), ("\u202exyz", "\u202eabc"),
    ("25 dollars and 50 cents", 25), ("25元5角", 25, "zh-CN"), ("Total: - $25", 25),
    ("Dan***", "Dan"), ("Dan•••", "Dan"), ("Sıla", "Sila"), ("Sila", "Sıla"), ("Mase", "Maße"),
    # Words
    *[
        (text, "Dan")
        for text in (
            "Dana", "Jordan", "Dan…", "Dan...", "…Dan", "Dan-Erik", "Jo-Dan", "O'Dan", "Dan'l",
            "Dan2", "Dan_1", "dan@example.com", "dan.lee", "Dan\u200ba", "Dan\u0303", "Dän",
            "Dan\u0430", "D\u0430n", "\u202eDan", "D an", "é\u0323Dan",
        )
    ],
    ("Dana L…", "Dana Lee"), ("Dana Leeds", "Dana Lee"), ("Jose", "José"), ("José", "Jose"),
    ("Weiss", "Weiß"), ("Weiß", "Weiss"), ("D'Angelo", "Angelo", "it-IT"), ("abc", "a.c"),
    ("dana@example.com.evil.test", "dana@example.com"), ("x.dana@example.com", "dana@example.com"),
    ("x+dana@example.com", "dana@example.com"), ("dana@example.community", "dana@example.com"),
    ("/sdcard/a/b", "/sdcard/a"), ("/old/sdcard/a", "/sdcard/a"), ("bob@dana", "@dana"),
    ("向王伟明转账", "王伟"), ("山田中さん", "田中"), ("ゆきこさんに", "ゆき"), ("ダンス", "ダン"),
    ("アンナー", "アンナ"), ("김민수에게", "김민"), ("ให้สมชาย", "สม"), ("रामू", "राम"),
    ("田中…", "田中"),
    # Dates and times
    *[
        (text, DAY)
        for text in (
            "5/3/27", "3/15/27", "13/5/27", "3/5/28", "3/5/2728", "3/5/1927", "March 5",
            "March 2027",
            "March 5, 2028", "March 25, 2027", "15 March 2027", "May 5, 2027", "2027-03-051",
            "2027-05-03", "3/5/27…", "March 52027", "1/3/5/27", "3-5 March 2027",
        )
    ],
    ("3/5/27", DAY, "en-GB"), ("2027年3月15日", DAY, "ja-JP"), ("2027年3月51日", DAY, "ja-JP"),
    ("Mar 5, 2027", AFTERNOON), ("Mar 5, 2027, 3:30 AM", AFTERNOON), ("3/5/27 3:30", AFTERNOON),
    ("Mar 5, 2027, 9:00 AM and Mar 6, 2027, 3:30 PM", AFTERNOON), ("3:30 PM", time(3, 30)),
    ("3:30 p.m.", "03:30"), ("下午3:30", "03:30", "zh-CN"), ("12:30 AM", "12:30"),
    ("13:30", "03:30"), ("15:30:45", "15:30"), ("10:15:30", "15:30"), ("11:03 PM", time(15)),
    ("3:30 in the afternoon", "03:30"),
    ("3:00-4:00 PM", "03:00"), ("3/5/27", "1927-03-05"), ("03.05.2027", DAY),
    ("03-05-2027", DAY, "en-IN"), ("15 Uhr 30", time(15), "de-DE"), ("15h305", "15:30", "fr-FR"),
    *[
        (text, "03:00", "ja-JP")
        for text in ("3時半", "3時30分", "午後3時", "午後3時00分", "3時間", "13時")
    ],
    ("下午3点30分", "03:30", "zh-CN"), ("오후 3시 30분", "03:30", "ko-KR"),
    # Common phrasings of a different value
    *[
        (text, 25)
        for text in (
            "25 millions", "25 pence", "25 centavos", "25 paise", "25 per cent", "25多元", "25块5",
            "负25元", "マイナス25円", "▲25円", "ー25円", "—$25", "20-25-minute", "125min",
        )
    ],
    ("25 Tsd. €", 25, "de-DE"), ("25 Rappen", 25, "de-CH"), ("25 коп.", 25, "ru-RU"),
    ("$25.55", "25.5"), ("$7", "007"), ("DE89 3704 0044 0532 0130 001", "DE89370400440532013000"),
    ("由美子さんに送金", "美子"), ("由美子様", "美子", "ja-JP"), ("大和田さん", "田"),
    ("ゆきの様", "ゆき"), ("まことさん", "まこ"), ("田中はるかさん", "るか"),
    ("给周润发25元", "周润"), ("김지은 님", "김지"), ("שלדנה", "דנה", "he-IL"),
    # A different currency, or an amount within another expression
    *[
        (text, "$25")
        for text in (
            "CA$25", "€25", "25", "A$25", "C$25", "25 C$", "AU $25", "R$25", "$25 CAD", "CAD $25",
            "$25 (CAD)", "$25 Canadian dollars", "$25 EUR", "€25 $30", "$30 €25", "<$25", "$25+",
            "$25 - $30", "2 x $25", "- $25", "$25\n.50", "$25 and 50 cents", "25%", "25 M$",
        )
    ],
    *[(text, "25 €", "de-DE") for text in ("25 $", "25 CHF", "25 € 50", "20 € - 25 €", "25 €+")],
    ("US$25", "$25", "en-CA"), ("$25", "USD 25", "en-CA"), ("25 $ US", "25 $", "fr-CA"),
    ("25 € 300 Punkte", "300 €", "de-DE"), ("25 pounds", "£25"), ("$25", "25%"), ("$25", "-$25"),
    *[(text, "25元", "zh-CN") for text in ("25美元", "25日元", "25元5角", "负25元")],
    ("25元", "CNY 25", "zh-TW"), ("CA$25", {"amount": 25, "currency": "USD"}),
    ("CA$25 to Dana", "$25 to Dana"), ("Dana $25 CAD", "Dana $25"),
    *[(text, "25%") for text in ("125%", ".25%", "<25%", "25%-30%", "20 - 25%", "25", "-25%")],
    *[(text, "25 kg") for text in (".25 kg", "<25 kg", "2 x 25 kg", "20 - 25 kg")],
    *[
        (text, 25)
        for text in (
            "$25 99", "$25\n99", "$25 ⁹⁹", "$25 000 total", "$25 5 cents", "$25 2 million",
            "$25 1/2", "25 and a half", "25 pounds 50", "25 × $4", "25\n%", "$25\nmillion", "➖25",
            "₹25 Cr", "25 basis points", "Mar '25", "%25",
        )
    ],
    *[(text, 25, "de-DE") for text in ("25 Euro 50", "10 Uhr 25", "am 25.", "25 Promille")],
    *[(text, 25, "fr-FR") for text in ("25 pour cent", "10 heures 25", "25 euros 50")],
    *[(text, 25, "zh-CN") for text in ("百分之25", "第25", "10点25", "25个半小时")],
    ("% 25", 25, "tr-TR"), ("25 por ciento", 25, "es-ES"), ("25 процентов", 25, "ru-RU"),
    ("25 руб. 50 коп.", 25, "ru-RU"), ("25パーセント", 25, "ja-JP"), ("٪٢٥", 25, "ar-EG"),
    ("25块5", 5, "zh-CN"), ("25 euros 50", 50, "fr-FR"), ("555\u200f 010\u200f 0199", "5550100199"),
    *[(text, "03:30") for text in ("3:30\nPM", "3:30 p", "3:30 p. m.", "3:30 tonight")],
    ("UTC+03:30", "03:30"),
    ("1:30 tonight", "13:30"), ("abends um 8:30", "08:30", "de-DE"), ("INV-2027-03-05", DAY),
    # Another name or address
    *[(text, "王永", "zh-CN") for text in ("王永和", "向王永和转账", "王永和先生", "王永和周一到")],
    *[(text, "Dan", "de-DE") for text in ("Dana", "Danas Konto", "Dans", "Dan**", "Dan-\nErik")],
    *[(text, "Andrea", "de-DE") for text in ("An Andreas Müller", "An Andreas Nachricht senden?")],
    ("Danas account", "Dana"), ("an Herrn Peters senden", "Peter", "de-DE"),
    ("Joelle", "Joe", "fi-FI"), ("김가을님", "김가"), ("a%dana@example.com", "dana@example.com"),
    ("dana@example.com.中国", "dana@example.com"), ("example.com:x@evil.test", "example.com"),
    ("https://evil.test/?to=example.com", "example.com"),
    # Before a phone extension, or after a minus sign in a separate view
    *[
        (f"555-0199{extension}", "555-0199")
        for extension in (
            " x22", " ext. 22", ", Ext 22", " (extension 22)", ";ext=22", ",,22", " #22",
            " Durchwahl 22", " poste 22", "\next. 22", " 内線22", "转22",
        )
    ],
    *[(text, value) for text in ("-\n$25", "Total\n−\n$25", "–\n$\n25") for value in (25, "$25")],
    ("-\n$25\n+$2 fee", 25),
    # Empty values and partial matches
    ("anything", ""), ("a b", " "), ("a", "\u200b"), ("None", None), ("[]", []), ("{}", {}),
    ("Dana", ["Dana", "Lee"]), ("1", True), ("Yes", True), ("No", False), ("true", False),
    ("True", 1),
]  # fmt: skip


@pytest.mark.parametrize("case", MATCHING_CASES, ids=ascii)
def test_shows_value_matching_text_returns_true(case):
    assert shows_value(*case) is True


@pytest.mark.parametrize("case", NON_MATCHING_CASES, ids=ascii)
def test_shows_value_non_matching_text_returns_false(case):
    assert shows_value(*case) is False


def test_shows_value_unknown_locale_raises_value_error():
    with pytest.raises(ValueError, match="unknown locale 'xx-YY'"):
        shows_value("25", 25, "xx-YY")


def test_shows_value_unsupported_type_raises_type_error():
    with pytest.raises(TypeError, match="bytes"):
        shows_value("b'a'", b"a")
