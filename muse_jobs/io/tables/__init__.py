"""Reading tables of seekers, ads and interactions from files as people save them.

| Part | Accepted forms |
|---|---|
| Text files | UTF-8, separated by commas, semicolons, tabs or bars |
| Header | Anywhere in the first 50 lines; `Ad ID` is `ad_id` |
| Numbers | `1234.5`, `1,234.5`, `1.234,5`, `1 234,50 €`, `1'234.5` |
| Dates | `2026-01-31`, `20260131`, `31/01/2026`, `1/31/2026`, or month names |
| Yes and no | `true`, `yes`, `oui`, `ja`, `1` and the like |
| Lists | A true list, `a\\|b` or `['a', 'b']` |
| Workbooks | The sheet with the required columns, hidden rows included |

Words may be in English, French or German, and months also in Dutch or Spanish. A time of day is
dropped, with no change of zone. Damage from a spreadsheet is refused, such as a row of totals,
`#REF!` or an id rounded to `1.23E+11`. So is a row of over a million characters, a file of over
16,384 columns, and an archive that unpacks to more than both 8 MiB and 200 times its size.
"""
