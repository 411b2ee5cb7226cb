"""Amounts as people write them: $1,200.50, 1.200,50 €, (35.00), 12%, 70 kg."""

import re
from typing import NamedTuple

import numpy as np

MARKS = ("decimal point", "decimal comma")

_CODES = (
    "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|brl|mxn|zar|krw|hkd|sgd"
    "|rub|huf|thb|myr|idr|aed|ngn|kes|ils|vnd"
)
CURRENCY = (
    r"(?:[a-z]{0,2}\$|[\u00a2-\u00a5\u20a0-\u20bf\u0e3f\uffe5元円]"
    rf"|(?:{_CODES})(?![a-z])|(?:kr|rs|rp|rm|tl|zł|kč|euros?|dollars?)(?:\.|\b))"
)
SIGN = r"[-+\u2212\u2013]"
UNIT = r"(?:[^\W\d_]|[\u00b0/ ])+[23.]?"
_SPACER = r"['\u2019\s]"
_AMOUNT = re.compile(
    rf"'?(?P<before>\(?{SIGN}?\s*(?P<prefix>{CURRENCY})?\s*\(?{SIGN}?)"
    rf"(?P<digits>[.,]?\d+(?:(?:[.,]|{_SPACER})\d+)*)(?:[.,]-|(?P<exponent>e[+-]?\d{{1,3}}))?"
    rf"\s*(?:(?P<scale>k|m|bn?)(?=\s*{CURRENCY}|(?(prefix)\b|(?!))))?"
    rf"\s*(?P<suffix>{CURRENCY})?\s*(?P<unit>%|{UNIT})?(?P<after>[-)]?)",
    re.IGNORECASE,
)
_POWERS = {"": 0, "k": 3, "m": 6, "b": 9, "bn": 9}
# Groups have three digits, or two before the last as in India.
_DIGITS = {
    mark: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<group>{group}|{_SPACER})"
        rf"(?:(?:\d{{3}}(?P=group))*|(?:\d\d(?P=group))+)\d{{3}})(?:{point}(?P<fraction>\d+))?"
    )
    for mark, point, group in zip(MARKS, (r"\.", ","), (",", r"\."), strict=True)
}
_PLAIN_DIGITS = re.compile(r"\d*\.?\d*")
# With these currencies, 1,200 is over a thousand.
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_POINT_CURRENCIES = ("$", "us$", "usd", "£", "gbp", "¥", "₹")


class Amount(NamedTuple):
    """The parts of a written amount. `unit` includes the currency, and is "" for a bare number."""

    sign: str
    digits: str
    power: int
    unit: str
    is_money: bool

    @property
    def is_evident(self) -> bool:
        """Whether its form alone tells it from a code or a band such as "36 months"."""
        is_formatted = not self.unit and not _PLAIN_DIGITS.fullmatch(self.digits)
        return self.is_money or self.unit == "%" or is_formatted

    def value(self, mark: str) -> float:
        """The number under one of `MARKS`, or NaN if the digits do not fit it."""
        match = _DIGITS[mark].fullmatch(self.digits)
        if match is None:
            return np.nan
        whole = match["whole"].replace(match["group"] or ",", "")
        if self.unit in _POINT_CURRENCIES and _THOUSANDS.fullmatch(self.digits):
            return float(f"{self.sign}{self.digits.replace(',', '')}e{self.power}")
        return float(f"{self.sign}{whole or 0}.{match['fraction'] or 0}e{self.power}")


def split_amount(text: str) -> Amount | None:
    """The parts of a text, or None if it is no amount."""
    match = _AMOUNT.fullmatch(text.strip())
    if match is None:
        return None
    part = match.groupdict("")
    if part["before"].count("(") != part["after"].count(")"):
        return None
    is_negative = part["after"] or set(part["before"]) & set("-\u2212\u2013")
    currency = (part["prefix"] + part["suffix"]).lower()
    amount = Amount(
        "-" if is_negative else "",
        part["digits"],
        int(part["exponent"][1:] or 0) + _POWERS[part["scale"].lower()],
        currency + part["unit"].strip(),
        bool(currency),
    )
    return amount if any(form.fullmatch(amount.digits) for form in _DIGITS.values()) else None
