"""What a column's name says about it."""

import re
from dataclasses import dataclass
from functools import cached_property

_PEOPLE = (
    "patient pat pt person user customer client subject subj usubj member employee student "
    "participant respondent record study case individual donor child p"
)
_ID = "id ids uuid guid no nr num number key serial seqn ref"
_PERSONAL_IDS = "ssn nino nhs mrn passport email mail username seqn"
_CONTACT = (
    "name names surname forename firstname lastname fullname maiden initials phone telephone tel "
    "mobile fax address street iban ip ipaddress url licence license drivers signature"
)
_PARTS_OF_NAMES = "first last middle prefix suffix given family"
_POSTAL = "zip zipcode postcode postal plz"
_AREA_CODES = "fips tract geoid lsoa"
_COORDINATES = "latitude longitude lat lon lng"
_PLACES = "country state region province county city town district municipality birthplace"
_LIFELONG = "age birth born dob yob birthdate birthday birthyear alter edad"
_DESCRIPTIONS = (
    "sex gender race ethnicity ethnic nationality citizenship marital maritalstatus education "
    "occupation job workclass year geschlecht sexo sexe ridageyr riagendr"
)
_QUALIFIERS = (
    "of at in the current home native residence location status level group grp cat category band "
    "range code id name years yrs months date place num highest title origin baseline admission"
)
_CODES = (
    "code codes cd icd diag dx diagnosis cpt drg snomed loinc ndc atc naics sic isco procedure "
    "cause type category class strata stratum strat varstr occ ind "
    "psu cluster site ward clinic hospital"
)
_QUANTITIES = (
    "n num count total sum mean amount cost costs price paid pay charge charges fee fare expenses "
    "balance income salary wage revenue gain loss age days hours hrs minutes seconds months years "
    "time duration length weight height rate score dose volume population per"
)
_SENSITIVE = "diagnosis disease condition icd outcome treatment religion salary income vote hiv"
_SURVEY_WEIGHT = (
    r"wt(int|mec|saf|dr|fa|ss).*|.*(wgt|wght)\d*"
    r"|(per|hh|final|fin|base|exam|smpl|sample|sampling|samp|survey|svy|design|pop|post|p|llcp|raked)(wt|weight)s?\d*"
)
# Headers in capitals run their words together, as in REASONCODE and SDMVSTRA.
_ENDINGS = re.compile(r"(.{3,}?)(code|date|name|psu|stra(?:ta|tum)?)")
_ORDINARY_ID_ENDINGS = (
    "paid unpaid valid invalid acid fluid lipid thyroid opioid steroid covid medicaid aid mid grid "
    "hybrid liquid solid rapid kid bid morbid comorbid"
)


@dataclass(frozen=True)
class ColumnName:
    text: str

    @cached_property
    def words(self) -> frozenset[str]:
        words = set()
        for word in map(str.casefold, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", self.text)):
            if word in f"{_POSTAL} {_LIFELONG} {_CONTACT} {_PERSONAL_IDS} {_ID} geoid".split():
                words.add(word)
            elif parts := _ENDINGS.fullmatch(word):
                words |= {parts[1], re.sub("stra.*", "strata", parts[2])}
            elif word.endswith("id") and word not in _ORDINARY_ID_ENDINGS.split():
                words |= {word.removesuffix("id"), "id"} - {""}
            else:
                words.add(word)
        return frozenset(words)

    def has(self, known: str) -> bool:
        return not self.words.isdisjoint(known.split())

    def is_only(self, known: str, beside: str = "") -> bool:
        return self.has(known) and self.words <= {*known.split(), *beside.split()}

    def _describes(self, known: str) -> bool:
        """So "patient_age" is an age, and "SexAge" or "SexOrientation" is not recognised."""
        return self.is_only(known, f"{_QUALIFIERS} {_PEOPLE} birth year")

    @property
    def is_person_id(self) -> bool:
        """Such as patient, record_id, CustomerNo or SSN."""
        numbered = self.has(f"{_ID} code") and self.is_only(_PEOPLE, f"{_ID} code")
        alone = self.is_only("patient person user customer client subject participant respondent")
        return numbered or alone or self.has(_PERSONAL_IDS)

    @property
    def is_id(self) -> bool:
        numbered = re.search(r"(?i).(no|nr|num|number)\.?$", self.text) and self.has(_ID)
        alone = self.is_only("household hh account", "code")
        return bool(numbered) or alone or self.has("id ids uuid guid serial key ref")

    @property
    def is_row_number(self) -> bool:
        return self.is_only("column unnamed index row rownames x", "number no")

    @property
    def is_contact(self) -> bool:
        return self.has(_CONTACT) or self.is_only(_PARTS_OF_NAMES)

    @property
    def is_postal(self) -> bool:
        return self.has(_POSTAL)

    @property
    def is_area_code(self) -> bool:
        return self.has(_AREA_CODES) or (self.is_place and self.has("code id"))

    @property
    def is_coordinate(self) -> bool:
        return self.has(_COORDINATES)

    @property
    def is_place(self) -> bool:
        return self._describes(_PLACES)

    @property
    def is_lifelong(self) -> bool:
        return self._describes(_LIFELONG)

    @property
    def is_description(self) -> bool:
        return self.is_place or self.is_lifelong or self._describes(_DESCRIPTIONS)

    @property
    def is_date(self) -> bool:
        return self.has("date dob dt birthdate birthday") and not self.has("age days")

    @property
    def is_quantity(self) -> bool:
        return self.has(_QUANTITIES) or {"number", "of"} <= self.words

    @property
    def is_code(self) -> bool:
        return self.has("code codes") or (self.has(_CODES) and not self.is_quantity)

    @property
    def is_sensitive(self) -> bool:
        return self.has(_SENSITIVE)

    @property
    def is_survey_weight(self) -> bool:
        return bool(re.fullmatch(_SURVEY_WEIGHT, re.sub(r"[\W_]", "", self.text.casefold())))
