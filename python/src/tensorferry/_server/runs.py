"""One call of a handler, for one request or a batch, and its answers."""

import logging
import traceback
from collections.abc import Sequence

from .._arrays.views import Tensors
from .._values.errors import Code, RequestError
from . import batches
from .fair_queue import Job
from .scheduler import Scheduler

log = logging.getLogger("tensorferry")


def run(scheduler: Scheduler, jobs: list[Job]) -> None:
    """Raises what ends a program, such as KeyboardInterrupt, once the jobs are seen to."""
    try:
        replies = _replies_to(jobs)
    except BaseException as error:
        scheduler.end(jobs, succeeded=False)
        if len(jobs) == 1:
            _fail(scheduler, jobs[0], error)
        if isinstance(error, Exception):
            return
        raise
    scheduler.end(jobs, succeeded=True)  # Before any reply leaves, or a caller's next request would find it busy.
    for job, reply in zip(jobs, replies, strict=True):
        try:
            if not (is_late := job.request.cancelled):
                job.caller.reply(job.request, reply)
        except Exception as error:
            _fail(scheduler, job, error)
        else:
            scheduler.count("late" if is_late else "ok")
            job.caller.open_requests.discard(job.request)


def _replies_to(jobs: list[Job]) -> Sequence[Tensors]:
    first = jobs[0]
    if first.shape is None:
        return [first.method.handler(first.request)]
    batch = first.request if len(jobs) == 1 else batches.join(first.shape, [job.request for job in jobs])
    return batches.split(first.method.handler(batch), [job.rows for job in jobs])


def _fail(scheduler: Scheduler, job: Job, error: BaseException) -> None:
    code: Code = "internal"
    # The other codes may come from a call that the handler made, and would promise that the handler did not run.
    if isinstance(error, RequestError) and error.code in ("invalid", "deadline"):
        code, reason, trace = error.code, str(error), None
    else:
        log.error("%s failed", job.method.label, exc_info=error)
        reason = "".join(traceback.format_exception_only(type(error), error)).strip()
        trace = "".join(traceback.format_exception(error))
    scheduler.count(code)
    job.caller.fail(job.request, reason, code, trace)
    job.caller.open_requests.discard(job.request)
