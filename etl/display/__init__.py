"""Text and HTML forms of datasets, plans and results."""

from typing import Any

from etl.dataset import Dataset
from etl.display.card import Card
from etl.display.dataset import dataset_card
from etl.display.plan import plan_card
from etl.display.result import result_card
from etl.plan import Plan


def card_of(thing: Any) -> Card:
    if isinstance(thing, Dataset):
        return dataset_card(thing)
    return plan_card(thing) if isinstance(thing, Plan) else result_card(thing)
