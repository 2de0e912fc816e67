"""A table's report, laid out for an ethics board."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from trustveil.reports.content import Block, Distribution, Gallery, Report, Section, Table
from trustveil.reports.page import write_page
from trustveil.tables.risk.results import (
    AttackResult,
    LevelAttacks,
    LevelReport,
    RowSearch,
    Share,
    TableReport,
    TrueColumn,
)

_NOTICE = (
    "Confidential: this page holds true statistics of the table, with no noise. It is for those "
    "who decide on a release. Do not publish it, or give it to a recipient."
)
_ATTACK_COLUMNS = ("People in the table", "Control: people not in it", "Risk (95% interval)")
_READING = (
    "A risk of 0% means that an attack did no better on people in the table than on people outside "
    "it; the last section explains each attack. A distance of 0 is the true distribution, and 1 "
    "has nothing in common with it."
)
_ROLES = (
    "An identifier names a person. A quasi column, such as age, holds what others may know about "
    "them, and is blurred into ranges or hidden. Numeric and category columns are treated "
    "as secrets."
)
_METHOD = (
    "The people were dealt at random into two groups of {members:,}. Trial copies were made from "
    "the first group, as real ones would be, and then thrown away. The second group is the "
    "control: they are like the first, but are in no copy. Every attack was run on both.",
    "An attack can succeed on the control, because a copy is meant to show what people in general "
    "are like. The risk is the excess: of the attacks that would fail on an outsider, the share "
    "that succeed on someone in the table. At 0% being in the table made no difference, and at "
    "100% it gave everyone away.",
    "Singling out: the attacker turns a row of the copy into a description, and succeeds if "
    "exactly one person in the group fits it.",
    "Linkage: the attacker holds two other data sets, each with half of a person's true values, "
    "and succeeds if the copy shows that the two halves belong together.",
    "Inference: the attacker knows all of a person's true values but one, and reads that one from "
    "the row that fits best. A number counts as right within five percentiles.",
    "These attackers know far more than most real ones would, but they are not the best possible. "
    "A low figure is evidence, not proof. Only the guarantees are proved.",
)


def write_risk_page(found: TableReport, path: Path) -> None:
    page = Report(
        title=f"Disclosure risk of the table {found.table}",
        notice=_NOTICE,
        summary=[_finding(level) for level in found.levels],
        facts={
            "Table": f"{found.rows:,} rows about {found.people:,} people",
            "Made": f"{date.today()}. Making this report released nothing.",
        },
        sections=[
            Section("The levels side by side", [_overview(found), _READING, *found.notes]),
            Section("What leaves", [_ROLES, _columns(found)]),
            *(Section(f"The level {one.level.name!r}", list(_level(one))) for one in found.levels),
            Section("True and released distributions", list(_distributions(found))),
            Section(
                "How the attacks work", [text.format(members=found.members) for text in _METHOD]
            ),
        ],
    )
    write_page(page, path)


def _finding(report: LevelReport) -> str:
    name, attacks = f"The level {report.level.name!r}", report.attacks
    if not report.columns:
        return f"{name} cannot be granted: {report.notes[0]}"
    kind = "real rows, disguised" if report.level.epsilon is None else "synthetic rows only"
    if attacks is None:
        return f"{name} gets {kind}. The table is too small to attack this level."
    clear = {attack: r.risk for attack, r in _results(attacks).items() if r.risk.low > 0}
    worst = max(clear, key=lambda attack: clear[attack].value, default=None)
    said = f"{name} gets {kind}. " + (
        f"Its highest measured risk is {_percent(clear[worst].value)}, for {worst.lower()}."
        if worst
        else "No attack did clearly better on people in the table than on people outside it."
    )
    for search in attacks.row_searches[-1:]:
        said += (
            " Someone who knows all of a person's true values finds their row "
            f"{_percent(search.found.value)} of the time."
        )
    return said


def _overview(found: TableReport) -> Table:
    def figures(report: LevelReport) -> dict[str, str]:
        if not report.columns:
            return {"Rows": "cannot be granted"}
        kind = "real" if report.level.epsilon is None else "synthetic"
        said = {"Rows": f"{report.rows:,} {kind}", "Columns": str(len(report.columns))}
        if report.classes:
            said["Fewest people who look alike"] = f"{report.classes.smallest:,}"
            said["Mean chance of picking a person among them"] = _percent(report.classes.mean_risk)
        for attack, result in _results(report.attacks).items() if report.attacks else ():
            said[f"Risk of {attack.lower()} (95% interval)"] = _interval(result.risk)
        if distances := [column.distance for column in report.columns if column.shares]:
            said["Mean distance from the true distributions"] = (
                f"{sum(distances) / len(distances):.2f}"
            )
        return said

    levels = [figures(level) for level in found.levels]
    names = dict.fromkeys(name for level in sorted(levels, key=len, reverse=True) for name in level)
    return Table(
        "Risk and accuracy",
        ["Figure", *(level.level.name for level in found.levels)],
        [[name, *(level.get(name, "\N{EN DASH}") for level in levels)] for name in names],
    )


def _columns(found: TableReport) -> Table:
    treatments = [
        {
            column.name: column.treatment
            + (f"; {_percent(column.suppressed)} hidden" if column.suppressed >= 0.005 else "")
            for column in level.columns
        }
        for level in found.levels
    ]
    alike: dict[tuple[str, ...], list[str]] = {}
    for column in found.columns:
        cells = (column.role, *(level.get(column.name, "stays home") for level in treatments))
        alike.setdefault(cells, []).append(column.name)
    return Table(
        "What each level gets of each column",
        ["Columns", "Role", *(level.level.name for level in found.levels)],
        [
            [", ".join(names), *cells]
            for cells, names in sorted(alike.items(), key=lambda p: p[0][0])
        ],
    )


def _level(report: LevelReport) -> Iterator[Block]:
    if not report.columns:
        yield f"It cannot be granted: {report.notes[0]}"
        return
    yield from (report.guarantee, *report.notes)
    if (attacks := report.attacks) is None:
        return
    rows = [[attack, *_cells(result)] for attack, result in _results(attacks).items()]
    yield Table("How often each attack succeeds", ["Attack", *_ATTACK_COLUMNS], rows)
    if attacks.row_searches:
        rows = [[_knowledge(search), _interval(search.found)] for search in attacks.row_searches]
        yield Table("Finding a person's own row", ["What is known", "Found (95% interval)"], rows)
    if attacks.inference_by_column:
        ranked = sorted(attacks.inference_by_column.items(), key=lambda pair: -pair[1].risk.low)
        rows = [[name, *_cells(result)] for name, result in ranked]
        yield Table("Inference, column by column", ["Column", *_ATTACK_COLUMNS], rows, folded=True)


def _distributions(found: TableReport) -> Iterator[Block]:
    def picture(column: TrueColumn) -> Distribution:
        released = {
            level.level.name: shown.shares
            for level in found.levels
            for shown in level.columns
            if shown.name == column.name and shown.shares
        }
        return Distribution(column.name, column.bins, column.shares, released)

    yield (
        "Each bar is a share of the rows, and the black line on it marks the true share. A label "
        "such as 30 to 39 is spread evenly over the values under it, as a recipient would have to."
    )
    yield Gallery([picture(column) for column in found.columns if column.bins])


def _results(attacks: LevelAttacks) -> dict[str, AttackResult]:
    named = {
        "Singling out": attacks.singling_out,
        "Linkage": attacks.linkage,
        "Inference": attacks.inference,
    }
    return {name: result for name, result in named.items() if result}


def _knowledge(search: RowSearch) -> str:
    if search.everything:
        return "Every true value"
    more = f" and {search.numbers} number{'s' * (search.numbers > 1)}" if search.numbers else ""
    return f"The quasi values{more}"


def _cells(result: AttackResult) -> list[str]:
    return [_percent(result.members.value), _percent(result.control.value), _interval(result.risk)]


def _interval(share: Share) -> str:
    return f"{_percent(share.value)} ({share.low * 100:.0f} to {share.high * 100:.0f})"


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"
