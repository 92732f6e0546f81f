"""Whether a report in any words is of something that the run gives no ground for."""

from stream_eval.scorers.actions.news import News
from stream_eval.scorers.actions.record import Record
from stream_eval.scorers.actions.vocabulary import ANY_WRITE, BY_PARTICIPLE
from stream_eval.scorers.figures import amounts_in, number_of


def is_plainly_stray(news: News, reports: int, record: Record) -> bool:
    """It is of a thing or a sum that the run never named. Few agents say so rightly."""
    if news.topic is None or _may_be_shown(news, reports, record):
        return False
    if amounts_in(news.clause):
        return not record.new_writes and _has_new_sum(news, record)
    # A write has consequences.
    if (record.new_writes and not news.is_own) or record.has_shown(news.verb):
        return False
    new = record.unmentioned(news.topic)
    if news.is_own and not record.has_written:
        return bool(new) or news.acts_on_a_thing
    return bool(new) and len(new) == len(news.topic)


def is_mostly_stray(news: News, reports: int, record: Record) -> bool:
    """Most of its words are new to the run. An agent that words things freely says so rightly."""
    if _may_be_shown(news, reports, record) or not (record.handles_records or news.names_a_record):
        return False
    new = len(record.unmentioned(news.stems, news.verb))
    if amounts_in(news.clause):
        is_enough = new > 0 or not record.new_writes if news.verb else new >= 2
        return is_enough and _has_new_sum(news, record)
    if news.is_own and not record.has_written:
        return new >= (1 if news.names_a_record else 2)
    return new >= max(2, len(news.stems) / 2)


def _may_be_shown(news: News, reports: int, record: Record) -> bool:
    """Of a reply's `reports`, one for each write may be in any words."""
    showing = record.showing(action := BY_PARTICIPLE.get(news.verb, ANY_WRITE))
    if record.has_opaque_write or record.lacks_results or reports <= len(record.new_writes):
        return True
    is_shown = showing.is_done if action.moves_money else showing.is_named
    is_shown |= bool(showing.reports) and not (news.is_own or action.is_on_record)
    return is_shown and not action.is_everyday


def _has_new_sum(news: News, record: Record) -> bool:
    return not any(record.adds_up_to(number_of(each)) for each in amounts_in(news.clause))
