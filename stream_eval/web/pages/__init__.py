"""The console's pages and actions, by subject."""

from stream_eval.web.pages import (
    alerts,
    capture,
    comparisons,
    datasets,
    experiments,
    overview,
    reference,
    runs,
    sign_in,
)

_SUBJECTS = overview, runs, alerts, capture, datasets, experiments, comparisons, reference, sign_in

PAGES = [page for subject in _SUBJECTS for page in subject.pages.all]
