"""Text and HTML forms of datasets, plans, results and histories."""

from typing import Any

from etl.dataset import Dataset
from etl.display.card import Card
from etl.display.dataset import dataset_card
from etl.display.history import history_card
from etl.display.plan import plan_card
from etl.display.result import result_card
from etl.display.rows import draw as draw
from etl.plan import Plan
from etl.runs import History


def card_of(thing: Any) -> Card:
    if isinstance(thing, Dataset):
        return dataset_card(thing)
    if isinstance(thing, History):
        return history_card(thing)
    return plan_card(thing) if isinstance(thing, Plan) else result_card(thing)
