"""An audit's duplicate pairs, side by side."""

import pandas as pd

from ctensemble.data.cohort import Cohort
from ctensemble.figures.galleries import as_jpeg, fitted
from ctensemble.report import html
from ctensemble.report.page import Page
from ctensemble.wording import counted

SIDE, MOST_OPEN, MOST = 200, 9, 1000  # px; and pairs


def side_by_side(page: Page, cohort: Cohort, pairs: pd.DataFrame) -> None:
    """Those that matter most come first: with two labels, of two patients, and not exact."""
    pairs, cards = pairs.sort_values(["same_label", "same_patient", "kind"], ascending=[True, True, False]), []
    for pair in pairs.head(MOST).itertuples():
        rows = cohort.rows([pair.first, pair.second])
        pictures = (
            html.thumbnail(
                as_jpeg(fitted(cohort.picture(row), SIDE)),
                f"{page.pseudonyms.name('image', cohort.table['image'].iat[row])}: {cohort.table['label'].iat[row]}",
            )
            for row in rows
        )
        facts = f"{pair.kind.title()}, {'one patient' if pair.same_patient else 'two patients'}"
        facts = html.note(facts + ", two labels" * (not pair.same_label))
        cards.append(f'<div>{facts}<div class="slices" style="display:flex">{"".join(pictures)}</div></div>')
    first, rest = (f'<div class="pairs">{"".join(own)}</div>' for own in (cards[:MOST_OPEN], cards[MOST_OPEN:]))
    beyond = f" The last {len(pairs) - MOST:,} are only in tables/duplicates.csv." * (len(pairs) > MOST)
    more = html.folded(f"{counted(len(cards) - MOST_OPEN, 'more pair')}.{beyond}", rest) * (len(cards) > MOST_OPEN)
    if cards:
        page.show("pairs", first + more)
