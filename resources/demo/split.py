"""Share a bill between friends."""

import csv
from pathlib import Path


def shares(cents, people):
    return [cents // people] * people


def read_bills(path):
    with Path(path).open(newline="") as file:
        for row in csv.DictReader(file):
            yield row["what"], int(row["cents"]), int(row["people"])


def euros(cents):
    return f"{cents // 100}.{cents % 100}"


if __name__ == "__main__":
    for what, cents, people in read_bills("bills.csv"):
        print(what, *map(euros, shares(cents, people)))
