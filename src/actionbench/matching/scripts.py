"""Defines word boundaries for writing systems that do not use spaces.

Only a name dictionary could tell that 王伟明 is not 王伟 plus another word. A name therefore
ends only where the script changes, or at one of the common words below.
"""

from dataclasses import dataclass

import regex


@dataclass(frozen=True)
class WritingSystem:
    letters: str
    """A regex character set."""
    preceding_words: str = ""
    """Space-separated patterns for the words that may directly precede a name."""
    following_words: str = ""


_TITLES = "様 氏 殿 宛 君 先生 部長 課長 社長 係長 店長"
_KANJI = WritingSystem(
    r"[\p{Han}]", preceding_words="宛先 送金先 送信先 振込先 連絡先 受取人", following_words=_TITLES
)
"""For Japanese. 和 and 由 are prepositions in Chinese, but begin the names 和田 and 由美子."""
_SURNAMES = (
    "王李张張刘劉陈陳杨楊黄黃赵趙吴吳徐孙孫朱胡郭林罗羅郑鄭梁宋唐韩韓冯馮邓鄧曹彭肖萧蕭田董袁潘"
    "蒋蔣蔡杜苏蘇魏吕呂丁沈姚卢盧姜崔谭譚陆陸汪廖贾賈韦韋邹鄒孟熊秦邱江尹薛侯邵郝龚龔赖賴洪"
)
"""Common Chinese surnames that rarely begin another word."""
_CONJUNCTION_WITH_PERSON = (
    rf"(?:[和与與跟及或]|以及|或者)\s?(?:[我你您]|其他|\p{{Latin}}|[小老][{_SURNAMES}]"
    rf"|[{_SURNAMES}]\p{{Han}}|[周马馬何高谢謝许許叶葉](?![一二三四五六日天末上时時谢謝])\p{{Han}})"
)
"""和 also ends names (王永和), so it means "and" only before another person."""
_KOREAN_PARTICLES = "을|를|는|와|과|에|에서|으로|이?랑|하고"
"""These also occur in names (김가을), so they match only at the end of a word."""
_UNSPACED_SCRIPTS = (
    WritingSystem(
        _KANJI.letters,
        preceding_words="给 給 向 与 與 和 跟 到 至 为 為 对 對 从 從 由 将 將 把 删除 刪除 呼叫 "
        "拨打 撥打 致电 致電 联系 聯絡 联系人 聯絡人 收件人 收款人 发送 發送 傳送 分享 笔记 筆記 "
        "添加 新增 及 或 或者 收款方 通知 提醒 邀请 邀請 回复 回覆",
        following_words="的 吗 嗎 给 給 转账 转帐 轉帳 轉賬 转款 支付 付款 汇款 匯款 发送 發送 "
        "傳送 发消息 发短信 发邮件 傳訊息 打电话 打電話 拨打 撥打 分享 共享 先生 女士 小姐 "
        "老师 老師 经理 經理 医生 醫生 同学 同學 发微信 发信息 发红包 发起 [发發打][一个個条] "
        rf"[将將]收到 账户 帳戶 [转轉付汇匯][\d\p{{Sc}}] {_TITLES} "
        rf"已 请求 請求 向[你您我] 等[\d人] {_CONJUNCTION_WITH_PERSON}",
    ),
    WritingSystem(
        r"[\p{Hiragana}ー]",
        preceding_words="を に へ [先人者手]は",
        # These also end names (ゆきの, まこと), so a word other than a title must follow.
        following_words="さん さま くん ちゃん に へ を から です "
        rf"[のとがは](?!{_TITLES.replace(' ', '|')})[\p{{Han}}\p{{Katakana}}]",
    ),
    WritingSystem(r"[\p{Katakana}ー]"),
    WritingSystem(
        r"[\p{Hangul}]",
        following_words=r"님 씨 께 한테 에게 입니다 [의로]\s\w "
        rf"(?:{_KOREAN_PARTICLES})(?!\p{{Hangul}})",
    ),
    WritingSystem(
        r"[\p{Thai}]",
        preceding_words="ให้ ถึง ไปยัง แก่ กับ คุณ ของ จาก โทรหา ลบ และ",
        following_words="ไหม หรือ ใช่ จำนวน ว่า เป็น และ",
    ),
    WritingSystem(r"[\p{Lao}]", preceding_words="ໃຫ້ ເຖິງ ກັບ ແລະ", following_words="ບໍ ຈຳນວນ ແລະ"),
    WritingSystem(r"[\p{Khmer}]", preceding_words="ទៅ ឱ្យ និង", following_words="ចំនួន ឬ និង"),
    WritingSystem(r"[\p{Myanmar}]", following_words="ကို သို့ ထံ နှင့်"),
)

UNSPACED_LETTER = "[" + "".join(script.letters for script in _UNSPACED_SCRIPTS) + "]"
SPACED_LETTER = rf"[\p{{L}}--{UNSPACED_LETTER}]"
WORD_PART = rf"[{SPACED_LETTER}\p{{N}}_]"
_SPACED_SCRIPT = WritingSystem(WORD_PART)


def is_japanese(text: str, language: str) -> bool:
    return language == "ja" or (language != "zh" and bool(regex.search(r"\p{Hiragana}", text)))


def get_writing_system(character: str, japanese: bool) -> WritingSystem:
    """Return the writing system. Spaced scripts count as one, so a homoglyph ends no word."""
    scripts = (_KANJI, *_UNSPACED_SCRIPTS) if japanese else _UNSPACED_SCRIPTS
    return next((s for s in scripts if regex.match(s.letters, character)), _SPACED_SCRIPT)
