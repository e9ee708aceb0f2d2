"""Ads from feeds, as a table. `make reference` copies the rest of this text into the manual.

| Column | `france-travail` | `job-posting` |
|---|---|---|
| `ad_id` | `id` | Employer and `identifier`, as in `northmill:1042`; else `url`; else a hash |
| `occupation` | `romeCode` | `occupationalCategory`, if a known classification's code |
| `skills` | `competences`, by code | `skills` |
| `hours` | `dureeTravailLibelle` | `workHours`, else the title |
| `full_time` | `dureeTravailLibelle` | `employmentType`, `workHours`, else the title |
| `education` | The lowest of `formations` | The lowest of `educationRequirements` |
| `experience_months` | `experienceLibelle` | `monthsOfExperience` |
| `contract` | `typeContrat` | `employmentType` |
| `tags` | `secteurActivite`, work-study | `industry` |
| `opens`, `closes` | `dateCreation` alone | `datePosted`, `validThrough` |

The title, text and employer are read too, as are France Travail's required languages, licences and
qualification. Of an ad that comes twice, the latest version is kept, and different postings that
share an id each get a hash instead.

A date such as `01/02/2026` is read only if its site's other dates in the file show the order. A
remote ad for residents of other countries is left out, as is one whose only place is another
country. Your countries are those of `--places`, or else those of the feed.

The **wage** is the middle of the stated range, by the hour. Longer periods are divided by the ad's
hours over 52 weeks, or by `--full-time-hours` if it gives none. A 13th month counts. A part-time ad
that quotes the full-time equivalent therefore comes out too high. Currencies are not converted, so
only one is kept. A wage stays unknown if it has no period, is net or only a ceiling, spans more
than fourfold, or is outside `--wage-range`. That range is 3 to 120 in euros, pounds, Swiss francs
and US, Canadian, Australian or New Zealand dollars. In other currencies it is a sixth of the median
to six times it. Weekly, monthly or yearly pay gives no wage if the stated hours cannot be read, or
the ad is part time with no hours.

**Places** come from `--places`. The code is tried first, then the postal code, then the town's
name. Matches over 15 km from their centre are ambiguous, and give no coordinates. An ad keeps its
own coordinates, unless they are swapped or over 30 km from its commune. An ad that names only a
department or a region gets a `region` and no coordinates, and one with only coordinates gets the
region of the places within 5 km. A town is not matched if the ad's country, region or postal code
puts it elsewhere.
"""
