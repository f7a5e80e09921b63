"""Nine real loan books in which every outcome is known."""

from functools import cache
from pathlib import Path

import pandas as pd

_IN_CREDIT = ("hmeq", "gmsc", "spanish", "polish", "bondora", "german")
BOOKS = ("taiwan", "lendingclub", "amex", *_IN_CREDIT)
_AMEX_FEATURES = [
    *("AGE", "ACADMOS", "ADEPCNT", "AEMPMOS", "MAJORDRG", "MINORDRG", "OWNRENT", "INCOME"),
    *("SELFEMPL", "INCPER", "TRADACCT", "ACBINQ", "BANKSAV", "BANKCH", "BANKBOTH", "CREDMAJR"),
    *("CPTOPNB", "CPTOPNG", "CPT30C", "CPTF30", "CPTAVRV", "CBURDEN"),
]


@cache
def read_book(book: str, data: Path) -> tuple[pd.DataFrame, list[str]]:
    """The applicants with ``true_failed``, and the columns that were known beforehand."""
    if book == "lendingclub":
        table = pd.read_csv(data / "lendingclub_policy.csv.gz")
        table["small_business"] = (table["purpose"] == "small_business").astype(int)
        # The interest rate is left out, as it was set with the decision.
        return table, [*table.loc[:, "installment":"pub_rec"].columns, "small_business"]
    if book == "amex":
        table = pd.read_csv(data / "amex.csv").query("CARDHLDR == 1")
        table, outcome = table[[*_AMEX_FEATURES, "DEFAULT"]], "DEFAULT"
    elif book == "taiwan":
        table = pd.read_csv(data / "taiwan_credit.csv.gz").drop(columns="ID")
        outcome = "default.payment.next.month"
    else:
        table, outcome = pd.read_csv(data / "credit" / f"{book}.csv.gz"), "bad"
    return table.rename(columns={outcome: "true_failed"}), list(table.columns.drop(outcome))
