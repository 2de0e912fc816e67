"""The options that settle a reader's doubts about a file. There are no commands here."""

import click

_COLUMN = "name it with --{0}-column"

SECTION = "Measure on your own files"
COMMANDS: list[click.Command] = []
REMEDIES = {
    "read-odd-cell": "correct it, or list it under the column's `missing` in the policy",
    "read-encoding": "save it as UTF-8, or name its encoding with --encoding, such as "
    "--encoding cp1252 (Western Windows and Latin-1), cp1251 (Cyrillic) or utf-16",
    "read-separator": "give --separator if the columns are not split",
    "read-ragged": "mend the line, or give --separator, --skip-rows for titles above the table "
    "or --skip-footer for notes below it",
    "read-quotes": "mend the line, or give --quoting none if quotation marks are ordinary text",
    "read-backslash": "give --quoting backslash if the file escapes them with a backslash",
    "read-swallowed": "give --quoting none if quotation marks are ordinary text, or "
    "--quoting double if it is one cell",
    "read-header": "give --header or --no-header, or name its columns with --user-column or "
    "--id-column",
    "read-header-rows": "give --header-rows {} to read the names from the first and pass over "
    "the rest (or --header-rows 1 if it is data)",
    "read-footer": "give --skip-footer 1 to leave it out (or --skip-footer 0 if it is data)",
    "read-names": "give one name for each with --names",
    "read-sheet": "choose one with --sheet",
    "read-hidden": "give --hidden-rows skip to leave them out, or --hidden-rows keep",
    "read-merged": "unmerge it, or give --skip-footer for notes below the table or --header-rows "
    "for a header of several rows",
    "read-column": "check --{}",
    "read-no-user": f"{_COLUMN.format('user')}, or give --user NAME if the file is one person's "
    "own export",
    "read-no-item": _COLUMN.format("item"),
    "read-no-id": _COLUMN.format("id"),
    "read-no-rating": "if it holds purchases, plays or loans, give it with --events; otherwise "
    "give --rating-column, or --wide if each column is an item",
    "read-own-users": "leave out --user, which is for a file with no column of users",
    "read-titles": "if it is a list of items, name its titles with --title-column",
    "read-swapped": "name the right columns with --user-column and --item-column",
    "read-incomplete": "mend the row or, in ratings and events, give --skip-incomplete to leave "
    "such rows out",
    "read-empty-rating": "mend the row, or give --unrated nan to leave such rows out",
    "read-implausible": "give --unrated if it means 'not rated', --rating-column if this is the "
    "wrong column, --scale if it is a rating, or --events if the file holds counts",
    "read-off-scale": "give --unrated if it means 'not rated', or --rating-column if this is the "
    "wrong column. If the scale is too narrow, widen it with --scale in `catalogue add`",
    "read-zeros": "give --unrated 0 if it does, --scale 0..{} if 0 is the worst rating, or "
    "--events to count every row as an event",
    "read-number": "mend it, or give --missing if it stands for an empty cell",
    "read-decimal": "name the decimal mark with --decimal . or --decimal ,",
    "read-date-order": "give --date-order dmy or --date-order mdy",
    "read-century": "give --date-format, such as %d/%m/%y",
    "read-date": "mend it, or give --date-order or --date-format",
    "read-time": "give --date-format, or --time-column if this is the wrong column",
}
