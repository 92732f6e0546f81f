"""The OpenAPI document as a page. FastAPI's own would run a third party's script beside the
console's cookie, and show nothing on a network without internet."""

from collections import defaultdict

from stream_eval.web.rendering import View
from stream_eval.web.routing import Pages
from stream_eval.web.visit import Visit

pages = Pages()


@pages.get("/docs", scope=None)
async def show_reference(visit: Visit) -> View:
    document, by_tag = visit.request.app.openapi(), defaultdict(list)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            by_tag[operation["tags"][0]].append((method.upper(), path, operation))
    return View("reference.html", by_tag=by_tag, schemas=document["components"]["schemas"])
