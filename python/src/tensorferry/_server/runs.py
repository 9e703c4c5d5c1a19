"""One call of a handler, for one request or a batch, and its answers."""

import logging
import time
import traceback

import numpy

from .._arrays.bare import Bare
from .._arrays.message import Message
from .._arrays.views import Tensors
from .._values.errors import Code, RequestError, printable
from . import batches
from .fair_queue import Job
from .scheduler import Scheduler

log = logging.getLogger("tensorferry")

_MIN_GIVEN_BYTES = 256 << 10
"""Below this, a copy is cheaper than finding out whether the handler has kept its reply."""
_LOG_S = 1


def run(scheduler: Scheduler, jobs: list[Job]) -> None:
    """Raises what ends a program, such as KeyboardInterrupt, once the jobs are seen to."""
    try:
        replies = _replies_to(jobs)
    except BaseException as error:
        scheduler.end(jobs, succeeded=False)
        if len(jobs) == 1:
            _fail(scheduler, jobs[0], error)
        elif not isinstance(error, RequestError):  # Or a handler that fails every batch would do double work unseen.
            _log(jobs[0], "failed a batch, which runs again in halves", "".join(traceback.format_exception(error)))
        if isinstance(error, Exception):
            return
        raise
    scheduler.end(jobs, succeeded=True)  # Before any reply leaves, or a caller's next request would find it busy.
    replies.reverse()
    for job in jobs:
        try:
            if is_late := job.request.cancelled:
                replies.pop()
            else:
                _send_last(replies, job)
        except Exception as error:
            _fail(scheduler, job, error)
        else:
            scheduler.count("late" if is_late else "ok")
            job.caller.open_jobs.discard(job)


def _send_last(replies: list[Tensors], job: Job) -> None:
    """Gives away what the handler has not kept. To tell, the server must hold neither the reply nor the request."""
    if _may_be_worth_giving(replies[-1]):
        job.request = job.request._without_tensors()
        job.caller.reply(job.request, *Bare(replies.pop()).take_over())
    else:
        job.caller.reply(job.request, replies.pop(), False)


def _may_be_worth_giving(reply: Tensors) -> bool:
    """As far as a quick look shows."""
    if type(reply) not in (dict, Message):
        return True
    size = 0
    for each in reply.values():
        if type(each) is not numpy.ndarray or not each.flags.owndata:
            size += getattr(each, "nbytes", _MIN_GIVEN_BYTES)
    return size >= _MIN_GIVEN_BYTES


def _replies_to(jobs: list[Job]) -> list[Tensors]:
    first = jobs[0]
    if first.shape is None:
        return [first.method.handler(first.request)]
    batch = first.request if len(jobs) == 1 else batches.join(first.shape, [job.request for job in jobs])
    return [*batches.split(first.method.handler(batch), [job.rows for job in jobs])]


def _fail(scheduler: Scheduler, job: Job, error: BaseException) -> None:
    code: Code = "internal"
    # The other codes may come from a call that the handler made, and would promise that the handler did not run.
    if isinstance(error, RequestError) and error.code in ("invalid", "deadline"):
        code, reason, trace = error.code, str(error), None
    else:
        reason = "".join(traceback.format_exception_only(type(error), error)).strip()
        trace = "".join(traceback.format_exception(error))
        _log(job, "failed", trace)
    scheduler.count(code)
    job.caller.fail(job.request, reason, code, trace)
    job.caller.open_jobs.discard(job)


def _log(job: Job, what: str, trace: str) -> None:
    if (now := time.monotonic()) - job.method.logged_at >= _LOG_S:
        job.method.logged_at = now
        # An exception may quote the peer.
        log.error("%s %s:%s", job.method.label, what, "".join(f"\n  {printable(each)}" for each in trace.splitlines()))
