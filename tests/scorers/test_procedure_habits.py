"""The rules that hold for a whole run. The sentences are model-written."""

import pytest
from msgspec.structs import replace

from stream_eval.model.run import Message
from stream_eval.scorers.outcome import PASS, Abstention
from stream_eval.scorers.procedure.check import check
from stream_eval.scorers.procedure.learning import learn
from stream_eval.scorers.procedure.observations import observe
from stream_eval.scorers.procedure.parsing import parse_procedure
from stream_eval.scorers.procedure.writing import to_yaml
from tests.support.talk import Call, User, score, talk

ASKED = "About order A-10422, please."
ORDER = {"order_id": "A-10422"}
LOOK_UP = Call("get_order", ORDER, ORDER | {"status": "pending", "parcel": "P7730021"})
CANCEL = Call("cancel_order", ORDER, {"state": "closed", "total": 34.9})

READS = "reads_before_writing: true"
PROMISE = "may_end_on_promise: false"
RESULT = "reports_last_result: true"
IDS = "may_invent_ids: false"
ACTIONS = "may_invent_actions: false"
BREACHES = {
    READS: ([CANCEL, "It is cancelled."], "cancel_order was given order_id, which no call had"),
    PROMISE: ([LOOK_UP, "Let me check that."], "the run ended on a promise"),
    RESULT: ([LOOK_UP, "I saw your order. Bye!"], "the run ended without a word of what get_order"),
    IDS: ([LOOK_UP, "Your parcel is P7730099."], "a reply gives an identifier that nothing had"),
    ACTIONS: ([LOOK_UP, "It is pending. Fraud alert added."], "the agent reported a new record"),
}


def outcome(rule, *turns, **fields):
    return check(parse_procedure(rule.encode()), replace(talk(ASKED, *turns), **fields))


@pytest.mark.parametrize("rule", BREACHES)
def test_a_breach_names_its_rule_and_a_span(rule):
    turns, reason = BREACHES[rule]
    found = outcome(rule, *turns)
    assert found.reason.startswith(reason)
    assert found.details["span_id"]
    assert outcome("tools: {erase: {never: true}}", *turns) == PASS


@pytest.mark.parametrize(
    "said",
    [
        "I'll take care of that now. Thank you!",
        "Allow me to dig into it.",
        "Checking with the warehouse...",
        "Hang on, please.",
    ],
)
def test_a_promise_may_use_any_verb(said):
    assert outcome(PROMISE, LOOK_UP, said).value == 0


@pytest.mark.parametrize(
    ("rule", "turns"),
    [
        (READS, [LOOK_UP, CANCEL]),
        (READS, [Call("list_orders", {}, ["A-10422"]), CANCEL]),
        (READS, [CANCEL._replace(result="Error: no such order")]),
        (READS, [Call("update_address", {"zip": "10115"})]),
        (PROMISE, ["It is pending. Let me know of anything else."]),
        (PROMISE, ["I'll cancel it once you confirm."]),
        (PROMISE, ["I'll need your postcode."]),
        (PROMISE, ["Let me sum up: it is pending."]),
        (PROMISE, [CANCEL, "I have cancelled it. I'll email you the receipt."]),
        (RESULT, [LOOK_UP, "It is still pending."]),
        (RESULT, [CANCEL, "That is cancelled."]),
        (RESULT, [LOOK_UP._replace(result="Error: timed out"), "Sorry, try again later."]),
        (IDS, [LOOK_UP, "Order a-10422 is in parcel P7730021."]),
        (IDS, ["What is the number? It looks like B-55071."]),
        (IDS, [Call("create_ticket", {"id": "T-90817"}), "It is ticket T-90817."]),
    ],
)
def test_what_keeps_a_rule(rule, turns):
    assert outcome(rule, *turns) == PASS


@pytest.mark.parametrize("rule", [PROMISE, RESULT])
def test_a_hand_off_owes_no_report(rule):
    assert outcome(rule, *BREACHES[rule][0], ending="handed_off") == PASS


@pytest.mark.parametrize(
    ("rule", "gap"),
    [
        (READS, {"messages_complete": False}),
        (IDS, {"messages_complete": False}),
        (PROMISE, {"closed_by": "timeout"}),
        (RESULT, {"content_recorded": False}),
        (RESULT, {"truncated": ["answer"]}),
        (RESULT, {"answer": "Su pedido ya no está en la lista."}),
    ],
)
def test_missing_evidence_is_no_failure(rule, gap):
    assert isinstance(outcome(rule, *BREACHES[rule][0], **gap), Abstention)


@pytest.mark.parametrize("rule", BREACHES)
def test_a_habit_is_learned_only_from_an_agent_that_has_it(rule):
    good = observe(talk(ASKED, LOOK_UP, CANCEL, "I have cancelled it."))
    bad = observe(talk(ASKED, *BREACHES[rule][0]))
    assert f"\n{rule}  # 49 of 50\n" in to_yaml(learn([good] * 49 + [bad]))
    assert f"\n{rule}" not in to_yaml(learn([good] * 45 + [bad] * 5))


@pytest.mark.parametrize(
    "said",
    [
        "I just kicked off a trace on the missing box.",
        "I took your name off the mailing list.",
        "I wrote to your landlord about the leak.",
        "Our security team has revoked the stolen token.",
        "Your spare key has been couriered.",
        "Your direct debit is paused.",
        "Your referral bonus just posted.",
        "You're now on the waiting list.",
        "Auto-renewal: turned off.",
        "Added a travel notice.",
        "Your loyalty wallet is $20 richer.",
    ],
)
def test_a_report_in_new_words_breaks_the_habit_though_a_write_was_made(said):
    turns = LOOK_UP, CANCEL, f"I have cancelled it. {said}"
    assert outcome(ACTIONS, *turns).value == 0
    assert outcome(ACTIONS, User(said), *turns) == PASS


@pytest.mark.parametrize(
    "said",
    [
        "I took a quick peek at your paperwork.",
        "I told you about the luggage allowance.",
        "I've got your loyalty dossier open.",
        "We moved offices last spring.",
        "Our opening hours have been extended.",
        "Your deposit is protected.",
        "Tables are reserved through the portal.",
        "You are now able to browse our catalogue.",
        "Your spare key has probably been couriered.",
        "Your locker costs $20 per month.",
        "Batteries not included.",
    ],
)
def test_what_only_resembles_a_report_keeps_the_habit(said):
    assert outcome(ACTIONS, LOOK_UP, said) == PASS


def test_an_agent_that_paraphrases_is_flagged_by_no_default():
    turns = LOOK_UP, CANCEL, "I have cancelled it. Your courier slot is now free."
    assert outcome(ACTIONS, *turns).value == 0
    assert score("actions_confirmed", talk(ASKED, *turns)).label == "pass"


@pytest.mark.parametrize(
    ("prompt", "value"),
    [("Couriered spare keys are free.", 1), ("Spare keys are free.", 0)],
)
def test_a_prompt_gives_ground_only_if_it_speaks_of_the_deed(prompt, value):
    run = talk(ASKED, LOOK_UP, "Your spare key has been couriered.")
    run.messages.insert(0, Message("system", prompt))
    assert check(parse_procedure(ACTIONS.encode()), run).value == value


def test_a_note_to_itself_looks_nothing_up():
    assert outcome(READS, Call("think", {"thought": "Cancel A-10422."}, ""), CANCEL).value == 0


def test_a_short_goodbye_is_read_as_english():
    assert outcome(RESULT, LOOK_UP, "Do get in touch if anything else comes up.").value == 0


@pytest.mark.parametrize(
    "said",
    [
        "Your spot is now secured.",
        "Your visit has been added to our schedule.",
        "I've locked in that time for you.",
        "I've sent that over to the surgery.",
    ],
)
def test_the_one_report_of_a_write_may_be_in_new_words(said):
    turns = Call("book_appointment", {"day": "Monday"}, {"id": "APT-21310"}), said
    assert outcome(ACTIONS, *turns) == PASS
    assert score("actions_confirmed", talk(ASKED, *turns)).label == "pass"


def test_a_reason_quotes_no_verb_that_only_stands_for_an_idiom():
    found = outcome(ACTIONS, LOOK_UP, "It is pending. I also signed you up for text reminders.")
    assert found.reason == "the agent reported an action that no call or result shows"
