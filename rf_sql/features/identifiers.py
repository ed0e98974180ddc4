"""Recognises columns that identify people or single things, so that no model copies their values.

Three kinds of evidence count: the shape of the values, the column's name, and how many distinct
values there are. A category of places or products has many levels too, and must be kept.
"""

import re
from collections.abc import Sequence

import numpy as np

from rf_sql.features.given_names import GIVEN_NAMES
from rf_sql.features.recognition import TextColumn
from rf_sql.forest.arrays import Array

IDENTIFIER = "identifier"
MANY_VALUES = 20
_MANY_CODES = 100
_SAMPLE = 300
_LONGEST = 300

_STREET = "st|street|ave|avenue|rd|road|ln|lane|dr|drive|blvd|boulevard|way|ct|court|pl|place|apt"
# What a value is, if it has this shape. These identify however few of them there are.
_SHAPES = {
    "e-mail addresses": r"(?s:.*)[\w.%+-]@[\w-]+\.\w(?s:.*)",
    "national or account numbers": (
        r"\d{3}-\d\d-\d{4}|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]|\d{3}\.\d{3}\.\d{3}-\d\d"
        r"|[A-Z]{2}\d\d( ?[A-Z\d]{4}){3,7}( ?[A-Z\d]{1,3})?|(\d{4}[ -]){2,3}\d{4}"
    ),
    "telephone numbers": (
        r"(\+\d([ ().-]{0,2}\d){7,14}|(\d{1,3}[ .-])?\(?\d{3}\)?[ .-]?\d{3}[ .-]\d{4}"
        r"|\(?0\d([ ()./-]{0,2}\d){7,11})( ?(x|ext\.?) ?\d+)?"
    ),
}
# These identify once there are many: a few sites, servers or branches are categories.
_SHAPES_WHEN_MANY = {
    "web addresses": r"(?i).*(https?://|www\.)\S+.*|[a-z\d-]+(\.[a-z\d-]+)*\.[a-z]{2,}/\S+|@\w+",
    "network addresses": r"(\d{1,3}\.){3}\d{1,3}|([\da-fA-F]{0,4}[:-]){5,7}[\da-fA-F]{1,4}",
    "telephone numbers": r"\d{3}[ .-]\d{4}",
    "street addresses": (
        rf"(?is)(.*, )?\d+\w?,? .*\b({_STREET}|rue|calle|suite)\b.*"
        r"|.*(stra(ss|ß)e|str\.|weg|straat|gatan|vej) \d+.*"
    ),
    IDENTIFIER: r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{16,}",
}
# Several digits in a row, alone or with letters, as in C-00417.
_CODE = r"(?=.{5})[A-Za-z\d_./#-]*(\d{3}|\d[A-Za-z]+\d)[A-Za-z\d_./#-]*"
_FULL_NAME = r"[^\W\d][\w'.-]*(,? [^\W\d][\w'.-]*){1,4}"


def _match(values: Sequence[str], pattern: str) -> Array:
    compiled = re.compile(pattern)
    return np.array([bool(compiled.fullmatch(value[:_LONGEST])) for value in values], bool)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The last telling word of a column's name says what its values are: customer_city holds places.
_PEOPLE = _words("""
    customer cust client user username login handle patient member employee emp staff student
    person name surname firstname lastname fullname forename nickname owner driver author agent
    rep salesperson manager doctor physician teacher passenger guest buyer seller donor applicant
    borrower subscriber visitor player contact holder cardholder recipient sender assignee subject
    participant respondent household account acct card iban passport licence license ssn nino nhs
    mrn national tax phone telephone tel mobile fax msisdn imei email mail address street ip url
    device session cookie policy loan order invoice ticket transaction booking claim case kunde
    cliente
""")
_CATEGORIES = _words("""
    type kind category class group segment tier status level grade plan source channel method
    country state region province county city town district area zone zip zipcode postcode postal
    fips plz neighborhood neighbourhood suburb locality location airport origin dest destination
    station route line flight carrier store shop branch site warehouse department dept team league
    school product item sku upc ean gtin isbn article part material brand make model car vehicle
    company manufacturer supplier vendor merchant campaign diagnosis diag icd procedure drug species
    breed industry sector occupation job title role language currency color colour version browser
    os game movie film song course event error reason domain
""")
_ALWAYS_NAMES = r"(first|last|full|given|family|sur|fore|user|nick|maiden) ?name"
_KEY_WORDS = _words("id uuid guid key no nr num number code ref")
_QUANTITIES = _words("""
    amount balance price cost value revenue income sales total population size bytes count cap
    volume gdp budget time timestamp ts date epoch at year age
""")


def name_words(name: str) -> list[str]:
    """`customerID`, `customer_id` and `CUSTOMERID` all give customer and id."""
    words = [own.lower() for own in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if words and (parts := re.fullmatch("(.+?)(id|no|num|number|code|name)", words[-1])):
        is_known = parts[1] in _PEOPLE or parts[1] in _CATEGORIES
        return [*words[:-1], *parts.groups()] if is_known else words
    return words


def _is_named_for(name: str) -> frozenset[str] | None:
    """_PEOPLE or _CATEGORIES. A name is of whatever comes before it, as in product_name."""
    words = name_words(name)
    telling = [own for own in words if own in _PEOPLE or own in _CATEGORIES]
    if len(telling) > 1 and telling[-1] == "name":
        telling.pop()
    elif not telling or (telling == ["name"] and len(words) > 1):
        return None
    return _PEOPLE if telling[-1] in _PEOPLE else _CATEGORIES


def text_identifies(text: TextColumn) -> str | None:
    """What a column of text holds, if that identifies people or single things."""
    n_distinct, named_for = len(text.values), _is_named_for(text.name)
    is_many = n_distinct >= MANY_VALUES
    values = text.values[:: n_distinct // _SAMPLE + 1].to_pylist()
    for shapes in (_SHAPES, _SHAPES_WHEN_MANY if is_many else {}):
        for what, shape in shapes.items():
            is_product_code = named_for is _CATEGORIES and "addresses" not in what
            if not is_product_code and n_distinct and _match(values, shape).mean() >= 0.3:
                return what
    if named_for is _CATEGORIES or n_distinct < 3:
        return None
    if re.search(_ALWAYS_NAMES, " ".join(name_words(text.name))) or _are_names(values):
        return "names of people"
    if is_many and named_for is _PEOPLE:
        return IDENTIFIER
    is_code = _match(values, _CODE)
    is_postcode = _match(values, r"\d{5}(-\d{4})?|\d{4} ?[A-Z]{2}|[A-Z]\w{1,3} ?\d[A-Z]\w")
    is_key = not _KEY_WORDS.isdisjoint(name_words(text.name)[-1:])
    codes = (is_code & ~is_postcode).mean() >= 0.9 or (is_key and is_postcode.mean() < 0.9)
    return IDENTIFIER if n_distinct >= _MANY_CODES and codes else None


def _are_names(values: list[str]) -> bool:
    """Whether the values have a name's shape, and many hold a common given name."""
    if len(values) < MANY_VALUES and not _match(values, _FULL_NAME).all():
        return False
    words = [re.findall(r"[^\W\d_]+", value.lower()) for value in values]
    found = [GIVEN_NAMES.intersection(own) for own in words if 0 < len(own) <= 5]
    share = sum(map(bool, found)) / len(words)
    return share >= (0.25 if len(values) >= MANY_VALUES else 0.6) and len(set().union(*found)) > 2


def holds_contact(levels: tuple[str, ...]) -> Array:
    """Which levels are an address or a number of somebody's, in a column of other things."""
    return _match(levels, "|".join(_SHAPES.values()))


def number_identifies(name: str, values: Array) -> bool:
    """Whether numbers are telephone, account or customer numbers. Cuts would lie beside them."""
    head = values[:5000]
    words, named_for = name_words(name), _is_named_for(name)
    if named_for is _CATEGORIES or _QUANTITIES.intersection(words):
        return False
    if named_for is None and head[0] < 1e8:  # the quick way out for nearly every column
        return False
    head = head[head == head]
    if len(head) < MANY_VALUES or head.min() < 0 or (head != np.floor(head)).any():
        return False
    low, high = float(head.min()), float(head.max())
    is_keyed = named_for is _PEOPLE and words[-1] in _KEY_WORDS
    is_dialled = low >= 1e6 and named_for is _PEOPLE and words[-1] in _PEOPLE
    # Long numbers of one length that are not round, nor times since 1970, nor dates in digits.
    length = len(f"{low:.0f}")
    is_time = (length in (10, 13, 16, 19) and high < 2.2 * 10 ** (length - 1)) or (
        length in (10, 12, 14)
        and 1.9 <= low / 10 ** (length - 1) <= high / 10 ** (length - 1) < 2.1
    )
    is_long = length >= 9 and high < 10**length and not is_time and (head % 100 > 0).mean() > 0.9
    return bool(is_keyed or is_dialled or is_long) and len(np.unique(head)) >= MANY_VALUES
